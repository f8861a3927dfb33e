# -DVMESH_SANITIZER=address or thread, with clang. ./dev sanitize and ./dev fuzz build with these.

set(VMESH_SANITIZER "" CACHE STRING "address (with UBSan, and coverage for the fuzzer) or thread")

if(VMESH_SANITIZER STREQUAL address)
  # These two checks read what stands before a function or a vtable, which neither JIT code nor
  # upstream's libraries have.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=function,vptr
                      -fno-sanitize-recover=all -fsanitize-coverage=inline-8bit-counters,pc-table)
  # Shared, so that Python can load it before the native module.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
                  OUTPUT_VARIABLE sanitizer_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_link_options(-fsanitize=address,undefined -shared-libsan -Wl,-rpath,${sanitizer_folder})
elseif(VMESH_SANITIZER STREQUAL thread)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(VMESH_SANITIZER)
  message(FATAL_ERROR "VMESH_SANITIZER must be address or thread, but is ${VMESH_SANITIZER}")
endif()
if(VMESH_SANITIZER)
  add_compile_options(-gline-tables-only -fno-omit-frame-pointer)
endif()
