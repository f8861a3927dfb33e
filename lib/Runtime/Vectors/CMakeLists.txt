# These sources are compiled once for each width of vector, and the runtime chooses as it runs.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)

function(vmesh_vector_kernels bits)
  add_library(VMeshVectors${bits} OBJECT ${sources})
  target_compile_definitions(VMeshVectors${bits} PRIVATE VMESH_VECTOR_BITS=${bits})
  # Memory is read both as numbers and as vectors of them.
  target_compile_options(VMeshVectors${bits} PRIVATE -O3 -fno-strict-aliasing -fno-math-errno
                         -ffp-contract=fast ${ARGN})
  target_sources(VMeshRuntime PRIVATE $<TARGET_OBJECTS:VMeshVectors${bits}>)
endfunction()

vmesh_vector_kernels(128)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  vmesh_vector_kernels(256 -mavx2 -mfma)
  vmesh_vector_kernels(512 -mavx512f -mavx512vl -mavx512dq -mfma -mprefer-vector-width=512)
endif()
