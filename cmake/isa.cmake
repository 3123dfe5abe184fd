# Adds one instruction set to the library: its support routines, and the text of its prelude.
function(tilewright_add_isa isa)
    set(prelude cpu/prelude/${isa}.h)
    set(source "")
    foreach(header cpu/abi.h ${prelude} cpu/prelude/ops.h cpu/prelude/convert.h
                   cpu/prelude/memory.h cpu/prelude/maths.h cpu/prelude/sums.h cpu/prelude/dots.h
                   cpu/prelude/kernel.h cpu/prelude/vector.h)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/${header})
        file(READ ${PROJECT_SOURCE_DIR}/src/${header} text)
        if(header MATCHES "vector.h")
            string(REPLACE "#include \"vector.h\"" "${text}" source "${source}")
        else()
            string(APPEND source "${text}")
        endif()
    endforeach()
    # Generated code and the runtime know each other by the prelude alone.
    string(SHA256 digest "${source}")
    # The #line keeps the source's path from gcc's assembler, which would be given it unquoted.
    string(HEX "#define TW_PRELUDE_DIGEST \"${digest}\"\n#line 3 \"kernel.c\"\n${source}" digits)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
    file(CONFIGURE OUTPUT ${isa}/prelude.inc CONTENT "${bytes}0\n")

    file(GLOB sources CONFIGURE_DEPENDS src/cpu/support/*.c src/cpu/gemm/*.c)
    list(JOIN TILEWRIGHT_FLAGS_${isa} " " flags)
    add_library(support_${isa} OBJECT ${sources})
    target_include_directories(support_${isa} PRIVATE src ${PROJECT_BINARY_DIR}/${isa})
    target_compile_definitions(support_${isa} PRIVATE TW_ISA=${isa} TW_ISA_NAME="${isa}"
                               TW_TARGET_HEADER="cpu/targets/${isa}.h" TW_ISA_FLAGS="${flags}")
    target_compile_options(support_${isa} PRIVATE ${TILEWRIGHT_FLAGS_${isa}} -Wno-psabi
                           $<$<CONFIG:Release>:-O2> -fno-tree-vectorize)
    target_sources(tilewright PRIVATE $<TARGET_OBJECTS:support_${isa}>)
endfunction()
