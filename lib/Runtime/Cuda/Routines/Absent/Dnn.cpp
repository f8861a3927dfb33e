//===- Dnn.cpp - A build without cuDNN's headers --------------------------===//

#include "../RoutineLibrary.h"

namespace vmesh::rt::cuda {

OpenedLibrary openDnn(Device &, CUstream, const CudaPlatform &) {
  return Error{"this build of vmesh is without cuDNN; install nvidia-cudnn-frontend, and build it "
               "again"};
}

} // namespace vmesh::rt::cuda
