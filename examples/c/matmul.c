// Builds a tiled matrix product with the C API, runs it, and checks it against three plain loops.
#include <stdio.h>
#include <stdlib.h>
#include <tilewright/tilewright.h>

enum { TILE = 64, M = 200, K = 150, N = 100 };

// Errors in an op name its line here.
#define OP(op, ...) \
    tilewright_op(tilewright_at(builder, __FILE__, __LINE__), op, TILEWRIGHT_VALUES(__VA_ARGS__))

// Each block makes one tile of c, by walking along the shared axis.
static void build_matmul(tilewright_builder *builder) {
    tilewright_value a = tilewright_parameter(builder, "a", "array<?x?xf32> alias 0 unit 1");
    tilewright_value b = tilewright_parameter(builder, "b", "array<?x?xf32> alias 1 unit 1");
    tilewright_value c = tilewright_parameter(builder, "c", "array<?x?xf32> alias 2 unit 1");
    tilewright_value start = tilewright_constant(builder, "i64", 0);
    tilewright_value size = tilewright_constant(builder, "i64", TILE);
    tilewright_value padding = tilewright_constant(builder, "f32", 0);
    tilewright_value depth = OP("dim [axis=1] : i64", a);
    tilewright_value rows = OP("ceildiv", OP("dim [axis=0] : i64", c), size);
    tilewright_value columns = OP("ceildiv", OP("dim [axis=1] : i64", c), size);

    tilewright_value block =
        tilewright_begin(builder, "parallel", TILEWRIGHT_VALUES(rows, columns));
    tilewright_value row = OP("mul", block, size);
    tilewright_value column = OP("mul", block + 1, size);
    tilewright_value zeros = tilewright_constant(builder, "tile<64x64xf32>", 0);

    tilewright_value k =
        tilewright_begin(builder, "for", TILEWRIGHT_VALUES(start, depth, size, zeros));
    tilewright_value so_far = k + 1;
    tilewright_value left = OP("load : tile<64x64xf32>", a, row, k, padding);
    tilewright_value right = OP("load : tile<64x64xf32>", b, k, column, padding);
    tilewright_value sum = OP("mma", left, right, so_far);
    tilewright_value total = tilewright_end(builder, TILEWRIGHT_VALUES(sum));

    OP("store", c, row, column, total);
    tilewright_end(builder, 0, NULL);
}

static void check(tilewright_error *error) {
    if (error) {
        (void)fprintf(stderr, "%s\n", tilewright_error_message(error));
        tilewright_error_free(error);
        exit(EXIT_FAILURE);
    }
}

static float a[M][K], b[K][N], c[M][N];

static int count_wrong_elements(void) {
    int wrong = 0;
    for (int i = 0; i < M * N; i++) {
        float sum = 0;
        for (int k = 0; k < K; k++) {
            sum += a[i / N][k] * b[k][i % N];
        }
        wrong += c[i / N][i % N] != sum;
    }
    return wrong;
}

int main(void) {
    tilewright_builder *builder = tilewright_builder_new("matmul");
    build_matmul(builder);
    const char *ir = NULL;
    tilewright_kernel *kernel = NULL;
    check(tilewright_finish(builder, &ir));
    check(tilewright_compile(ir, NULL, &kernel));
    tilewright_builder_free(builder);

    // Small whole numbers, whose sums are exact in any order.
    for (int i = 0; i < M * K; i++) {
        a[i / K][i % K] = (float)(i % 7 - 3);
    }
    for (int i = 0; i < K * N; i++) {
        b[i / N][i % N] = (float)(i % 11 - 5);
    }
    const tilewright_argument arguments[] = {
        {"f32", a, 2, (int64_t[]){M, K}, NULL},
        {"f32", b, 2, (int64_t[]){K, N}, NULL},
        {"f32", c, 2, (int64_t[]){M, N}, NULL},
    };
    check(tilewright_launch(kernel, 3, arguments));
    tilewright_kernel_free(kernel);

    int wrong = count_wrong_elements();
    printf("Tilewright %s: %d of %d elements are wrong\n", tilewright_version(), wrong, M * N);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
