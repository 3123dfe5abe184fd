foreach(name analysis base gemm interp overlap parse quota verify)
    add_executable(test_${name} test_${name}.c)
    target_link_libraries(test_${name} tilewright)
    add_test(NAME ${name} COMMAND test_${name})
endforeach()

# Its own reference product takes most of its time. The library under test stays instrumented.
target_compile_options(test_gemm PRIVATE -O2 -fno-sanitize=all)

add_executable(test_runtime test_runtime.c)
target_link_libraries(test_runtime tilewright)
add_test(NAME runtime COMMAND test_runtime)
set_tests_properties(runtime PROPERTIES ENVIRONMENT
                     "TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache;TILEWRIGHT_NUM_THREADS=3")

# These are built and named with test_runtime, so that they too run under TSan and on AArch64.
foreach(name waiting float_mode graph)
    add_executable(test_runtime_${name} test_${name}.c)
    target_link_libraries(test_runtime_${name} tilewright)
    add_dependencies(test_runtime test_runtime_${name})
    add_test(NAME runtime_${name} COMMAND test_runtime_${name})
    set_tests_properties(runtime_${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
                         "TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache;TILEWRIGHT_NUM_THREADS=3")
endforeach()
foreach(name runtime runtime_waiting runtime_graph)
    target_link_options(test_${name} PRIVATE
                        LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=mmap)
endforeach()

add_executable(test_api test_api.c)
target_include_directories(test_api PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_api api Threads::Threads)
add_test(NAME api COMMAND test_api)
set_tests_properties(api PROPERTIES ENVIRONMENT
                     TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

if(TILEWRIGHT_SANITIZE)
    set(client_flags -fsanitize=${TILEWRIGHT_SANITIZE})
endif()
add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_install.sh ${CMAKE_COMMAND}
                              ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
set_tests_properties(install PROPERTIES ENVIRONMENT "CC=${CMAKE_C_COMPILER};CFLAGS=${client_flags}")

# Only `make fuzz` can link it, but every build compiles it.
if(TILEWRIGHT_SANITIZE MATCHES "fuzzer-no-link")
    add_executable(fuzz_parse fuzz_parse.c)
    target_link_options(fuzz_parse PRIVATE -fsanitize=fuzzer)
else()
    add_library(fuzz_parse OBJECT fuzz_parse.c)
endif()
target_link_libraries(fuzz_parse tilewright)

add_executable(test_passes test_passes.c arguments.c)
target_link_libraries(test_passes tilewright)
file(GLOB pass_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/ir/*.tw)
foreach(file ${pass_files})
    get_filename_component(pass ${file} NAME_WE)
    add_test(NAME pass_${pass} COMMAND test_passes ${pass} ${file})
endforeach()
# Python's tests compile the other passes' output, but do not run on AArch64.
add_test(NAME compiled_microkernels
         COMMAND test_passes --compiled ${PROJECT_SOURCE_DIR}/tests/ir/form_microkernels.tw)
set_tests_properties(compiled_microkernels PROPERTIES ENVIRONMENT
                     TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

foreach(isa ${TILEWRIGHT_ISAS})
    add_executable(test_maths_${isa} test_maths.c)
    target_link_libraries(test_maths_${isa} tilewright)
    target_compile_definitions(test_maths_${isa} PRIVATE TW_ISA_HEADER="cpu/prelude/${isa}.h"
                                                         TW_ISA_NAME="${isa}")
    # Optimised in any build, as generated kernels are.
    target_compile_options(test_maths_${isa} PRIVATE -O2 -fno-strict-aliasing -Wno-psabi
                                                     -Wno-sign-conversion ${TILEWRIGHT_FLAGS_${isa}})
    add_test(NAME maths_${isa} COMMAND test_maths_${isa})
    set_tests_properties(maths_${isa} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
