// Tilewright's C API: build a kernel's IR or bring it as text, compile it, and launch it.
//
// Strings and arrays that are passed in are only borrowed for the call. Each object that comes out
// is the caller's, to be released with its own _free function, which also accepts NULL.
// docs/c-api.md is the manual, and docs/ir.md gives the types and ops that the strings name.
#ifndef TILEWRIGHT_TILEWRIGHT_H
#define TILEWRIGHT_TILEWRIGHT_H

#include <stdint.h>

#define TILEWRIGHT_API __attribute__((visibility("default")))
#define TILEWRIGHT_CHECKED __attribute__((visibility("default"), warn_unused_result))

#ifdef __cplusplus
extern "C" {
#endif

// The release of the library, such as "0.1.0".
TILEWRIGHT_API const char *tilewright_version(void);

// Errors. A function that can fail returns one, or NULL if it succeeded.

typedef struct tilewright_error tilewright_error;

// Later releases may add to these.
typedef enum {
    TILEWRIGHT_ERROR_PROGRAM = 1,   // the IR breaks a rule
    TILEWRIGHT_ERROR_LIMIT = 2,     // the IR is past a stated limit
    TILEWRIGHT_ERROR_ARGUMENT = 3,  // an argument or a setting is wrong
    TILEWRIGHT_ERROR_MEMORY = 4,    // an allocation failed
    TILEWRIGHT_ERROR_TOOLCHAIN = 5, // the C compiler, the cache or the loader failed
    TILEWRIGHT_ERROR_ASSERTION = 6, // the kernel's own assertion failed
    TILEWRIGHT_ERROR_INTERNAL = 7,  // a bug in Tilewright
} tilewright_error_kind;

TILEWRIGHT_API tilewright_error_kind tilewright_error_kind_of(const tilewright_error *error);
// Starts with "file:line: " if the cause has a location. Lives as long as the error.
TILEWRIGHT_API const char *tilewright_error_message(const tilewright_error *error);
TILEWRIGHT_API void tilewright_error_free(tilewright_error *error);

// Building IR. One thread uses a builder at a time. After a call has failed the others do nothing,
// and tilewright_finish returns that first error, so only it needs to be checked.

typedef struct tilewright_builder tilewright_builder;

// Where a call makes several values it gives the first, and the others have the next numbers.
// Where it makes none it gives 0, which is never a value.
typedef int32_t tilewright_value;

// Stands for the two arguments `count` and `values`.
#define TILEWRIGHT_VALUES(...)                                                   \
    (int)(sizeof((tilewright_value[]){__VA_ARGS__}) / sizeof(tilewright_value)), \
        ((const tilewright_value[]){__VA_ARGS__})

// NULL if memory ran out, which the calls below take as a builder that has failed.
TILEWRIGHT_API tilewright_builder *tilewright_builder_new(const char *kernel_name);
TILEWRIGHT_API void tilewright_builder_free(tilewright_builder *builder);

// Gives a location to the calls that follow, for errors to name. Returns the builder.
TILEWRIGHT_API tilewright_builder *tilewright_at(tilewright_builder *builder, const char *file,
                                                 int line);

// `type` is as in IR text, with any promises: "i64", or "array<?x?xf32> alias 1 unit 1".
TILEWRIGHT_API tilewright_value tilewright_parameter(tilewright_builder *builder, const char *name,
                                                     const char *type);

// A scalar or a tile. A float is rounded to its type, and an integer must fit its own.
TILEWRIGHT_API tilewright_value tilewright_constant(tilewright_builder *builder, const char *type,
                                                    double number);

// `op` is as in IR text, less the operands: "reduce [axis=0, combiner=add] : tile<8xf32>". With no
// type, the result has that of the last operand.
TILEWRIGHT_API tilewright_value tilewright_op(tilewright_builder *builder, const char *op,
                                              int count, const tilewright_value *operands);

// Opens the region of an "if", a "for", a "while", a "parallel", a "reduce_with" or a "scan_with",
// and gives its arguments.
TILEWRIGHT_API tilewright_value tilewright_begin(tilewright_builder *builder, const char *op,
                                                 int count, const tilewright_value *operands);
// Ends an if's first branch and opens its second. One that yields nothing may be left out.
TILEWRIGHT_API void tilewright_else(tilewright_builder *builder, int count,
                                    const tilewright_value *yielded);
// Ends the innermost open region, and gives its op's results.
TILEWRIGHT_API tilewright_value tilewright_end(tilewright_builder *builder, int count,
                                               const tilewright_value *yielded);

// Gives the verified IR as text, which lives as long as the builder.
TILEWRIGHT_CHECKED tilewright_error *tilewright_finish(tilewright_builder *builder,
                                                       const char **ir);

// Running kernels. Any number of threads may compile, and may launch one kernel, at once.

typedef struct tilewright_kernel tilewright_kernel;

// An array in the host's memory. A scalar is passed as one of rank 0.
typedef struct {
    const char *element_type; // as in IR text, such as "f32"
    void *data;
    int rank;
    const int64_t *extents;
    const int64_t *byte_strides; // NULL for contiguous elements in row-major order
} tilewright_argument;

// `target` is "cpu", "interp" for the reference interpreter, or NULL to follow the environment.
// After a failure *kernel is NULL.
TILEWRIGHT_CHECKED tilewright_error *tilewright_compile(const char *ir, const char *target,
                                                        tilewright_kernel **kernel);
// No launch of it may be running.
TILEWRIGHT_API void tilewright_kernel_free(tilewright_kernel *kernel);

// Checks the arguments against the parameters and their promises, then runs the kernel to its end.
TILEWRIGHT_CHECKED tilewright_error *tilewright_launch(const tilewright_kernel *kernel, int count,
                                                       const tilewright_argument *arguments);

#ifdef __cplusplus
}
#endif

#endif
