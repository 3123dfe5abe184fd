# Embeds in the library one object file with src/runtime/standalone.c and all that it needs, for
# exported kernels to be linked with. Its symbols are weak, so that several kernels share one copy.
function(tilewright_embed_standalone)
    set(object ${PROJECT_BINARY_DIR}/standalone.o)
    get_target_property(objects tilewright SOURCES)
    add_library(standalone_parts STATIC ${objects})
    add_custom_command(
        OUTPUT ${object}
        COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -u tw_call_exported
                $<TARGET_FILE:standalone_parts> -o ${object}
        COMMAND ${CMAKE_OBJCOPY} --strip-debug --wildcard --weaken-symbol=tw_* ${object}
        DEPENDS standalone_parts
        VERBATIM)
    set(source ${PROJECT_BINARY_DIR}/standalone_bytes.c)
    file(CONFIGURE OUTPUT ${source} CONTENT [[
__asm__(".section .rodata\n"
        ".globl tw_standalone_start, tw_standalone_end\n"
        ".hidden tw_standalone_start, tw_standalone_end\n"
        "tw_standalone_start: .incbin \"${object}\"\n"
        "tw_standalone_end:\n"
        ".previous\n");
]])
    set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${object})
    target_sources(tilewright PRIVATE ${source})
endfunction()
