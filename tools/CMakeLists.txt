vmesh_executable(vmesh-opt vmesh-opt LINK VMeshPipelines)
vmesh_executable(vmesh-run vmesh-run LINK VMeshExecutionEngine VMeshReference ${CMAKE_DL_LIBS})
vmesh_executable(vmesh-lsp-server vmesh-lsp-server LINK VMeshPipelines)
