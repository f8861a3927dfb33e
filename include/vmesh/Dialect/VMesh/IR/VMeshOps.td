//===- VMeshOps.td - Every op of the dialect, a file for each family ------===//

include "vmesh/Dialect/VMesh/IR/ElementwiseOps.td"
include "vmesh/Dialect/VMesh/IR/FactoryOps.td"
include "vmesh/Dialect/VMesh/IR/IndexingOps.td"
include "vmesh/Dialect/VMesh/IR/MappingOps.td"
include "vmesh/Dialect/VMesh/IR/MeshOps.td"
include "vmesh/Dialect/VMesh/IR/RandomOps.td"
include "vmesh/Dialect/VMesh/IR/ReductionOps.td"
include "vmesh/Dialect/VMesh/IR/ShapeOps.td"
