#include "vmesh/Passes.h"
namespace vmesh {
#define GEN_PASS_DEF_TILEKERNELSPASS
#include "vmesh/Passes.h.inc"
namespace {
struct TileKernelsPass : impl::TileKernelsPassBase<TileKernelsPass> {
  void runOnOperation() override {}
};
}
}
