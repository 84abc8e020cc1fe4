/* out[columns][rows] = the transpose of a matrix. */
ALWAYS_INLINE void transpose_matrix(real *out, ptrdiff_t out_pitch, const real *from, ptrdiff_t pitch, ptrdiff_t rows,
                                    ptrdiff_t columns) {
    for (ptrdiff_t i = 0; i < rows; i++) {
        for (ptrdiff_t j = 0; j < columns; j++) out[j * out_pitch + i] = from[i * pitch + j];
    }
}
