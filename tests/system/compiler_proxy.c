/* Stands in for a compiler under Wine, which can start a Linux program but not wait for it or read its output.
 *
 * It leaves its words, in UTF-16, in the folder that COMPILER_REQUESTS names. wine.py runs the compiler, and replies
 * with a byte of exit status and then the output. */
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

int wmain(int count, wchar_t **words) {
    wchar_t draft[32], request[32], reply[32];
    const unsigned long id = GetCurrentProcessId();
    swprintf(draft, 32, L"%lu.draft", id);
    swprintf(request, 32, L"%lu.request", id);
    swprintf(reply, 32, L"%lu.reply", id);
    if (!SetCurrentDirectoryW(_wgetenv(L"COMPILER_REQUESTS"))) return 125;
    DeleteFileW(reply); /* to an earlier process of this id, which was stopped */

    FILE *file = _wfopen(draft, L"wb");
    for (int word = 1; word < count; word++) fwrite(words[word], sizeof(wchar_t), wcslen(words[word]) + 1, file);
    fclose(file);
    MoveFileW(draft, request);

    while (!(file = _wfopen(reply, L"rb"))) Sleep(5);
    const int status = fgetc(file);
    _setmode(_fileno(stdout), _O_BINARY);
    for (int byte; (byte = fgetc(file)) != EOF;) putchar(byte);
    fclose(file);
    DeleteFileW(reply);
    return status;
}
