# cmake -DINPUT=<file> -P EmbedKernels.cmake: writes <file>.inc, a C++ initializer of the bytes that
# cuModuleLoadData takes. PTX gets a final 0, and bitcode gets LLVM's wrapper, which holds its size.

file(READ ${INPUT} digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
if(INPUT MATCHES "\\.bc$")
  file(SIZE ${INPUT} size)
  set(header "")
  # The magic number, a version, the offset, the size, and a kind of CPU.
  foreach(word 0x0B17C0DE 0 20 ${size} 0)
    foreach(shift 0 8 16 24)
      math(EXPR byte "(${word} >> ${shift}) & 255")
      string(APPEND header "${byte},")
    endforeach()
  endforeach()
  file(WRITE ${INPUT}.inc "${header}${bytes}\n")
else()
  file(WRITE ${INPUT}.inc "${bytes}0\n")
endif()
