/* ---- Back to the project's own flags and names ---- */
#if defined(__clang__)
#if __clang_major__ >= 12
#pragma float_control(pop)
#endif
#pragma clang diagnostic pop
#elif defined(__GNUC__)
#pragma GCC pop_options
#elif defined(_MSC_VER)
#pragma float_control(pop)
#endif
