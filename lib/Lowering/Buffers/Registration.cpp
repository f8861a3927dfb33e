//===- Registration.cpp - Telling a context how the ops become kernels ----===//

#include "vmesh/Lowering/Buffers/Registration.h"

#include "OpLowering.h"

namespace vmesh {

void registerOpLowerings(DialectRegistry &registry) {
  // That dialect loads the other two.
  registry.addExtension(+[](MLIRContext *context, kernel::KernelDialect *) {
    attachDataLowering(*context);
    attachCallLowering(*context);
    attachRegionLowering(*context);
  });
}

} // namespace vmesh
