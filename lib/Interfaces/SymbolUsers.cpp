//===- SymbolUsers.cpp - Who may refer to what a pass replaces ------------===//

#include "vmesh/Interfaces/SymbolUsers.h"

namespace vmesh {

LogicalResult checkNoOutsideUsers(ModuleOp module, function_ref<bool(Operation *)> isReplaced) {
  SymbolTable symbols(module);
  WalkResult walked = module.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op->hasTrait<mlir::OpTrait::SymbolTable>() ||
        (op->getParentOp() == module && isReplaced(op)))
      return WalkResult::skip();
    WalkResult found = op->getAttrDictionary().walk([&](SymbolRefAttr name) -> WalkResult {
      Operation *named = symbols.lookup(name.getRootReference());
      if (!named || !isReplaced(named))
        return success();
      return op->emitOpError() << "uses " << name << " from outside the functions that are "
                               << "compiled with it; move it into one of them";
    });
    return found.wasInterrupted() ? found : WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

} // namespace vmesh
