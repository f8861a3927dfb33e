//===- Harness.cpp - Compiled code against the reference interpreter ------===//

#include "Harness.h"

#include "ModuleText.h"
#include "Settings.h"
#include "vmesh/Emulator/Emulator.h"
#include "vmesh/ExecutionEngine/Executable.h"
#include "vmesh/Reference/Interpreter.h"
#include "vmesh/Runtime/CudaWorld.h"
#include "vmesh/Runtime/GlobalCall.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/PrettyStackTrace.h"

#include <cmath>
#include <cstring>
#include <random>

namespace vmesh::test {

MLIRContext &getContext() {
  static MLIRContext *context = [] {
    DialectRegistry registry;
    registerDialects(registry);
    auto *created = new MLIRContext(registry, MLIRContext::Threading::DISABLED);
    created->loadDialect<VMeshDialect>();
    return created;
  }();
  return *context;
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

static double load(const Array &array, int64_t index) {
  return visitElementType(array.getType().element, [&](auto zero) -> double {
    using T = decltype(zero);
    using Wide = std::conditional_t<kIsHalfWidthFloat<T>, float, double>;
    return static_cast<Wide>(array.elements<T>()[index]);
  });
}

static void store(ElementType element, std::byte *data, int64_t index, double value) {
  visitElementType(element, [&](auto zero) {
    using T = decltype(zero);
    using Wide = std::conditional_t<kIsHalfWidthFloat<T>, float, double>;
    reinterpret_cast<T *>(data)[index] = static_cast<T>(static_cast<Wide>(value));
  });
}

static bool isSigned(ElementType type) {
  return isFloat(type) || (type >= ElementType::I8 && type <= ElementType::I64);
}

static Array drawArray(const ArrayType &type, Interval interval, std::mt19937_64 &random) {
  int64_t low = isSigned(type.element) ? interval.low : std::max<int64_t>(interval.low, 0);
  int64_t high = type.element == ElementType::Bool ? 1 : interval.high;
  Array array = std::move(*Array::allocate(type));
  for (int64_t i : llvm::seq(countElements(type.shape))) {
    int64_t number = low + static_cast<int64_t>(random() % (high - low + 1));
    store(type.element, array.data(), i, number * interval.step);
  }
  return array;
}

static Status compare(const Array &actual, const Array &expected, double tolerance) {
  const ArrayType &type = expected.getType();
  if (actual.getType() != type)
    return Error{text("is ", actual.getType().str(), ", and not ", type.str())};
  int64_t width = getByteWidth(type.element);
  for (int64_t i : llvm::seq(countElements(type.shape))) {
    if (std::memcmp(actual.data() + i * width, expected.data() + i * width, width) == 0)
      continue;
    double a = load(actual, i), b = load(expected, i);
    if (isFloat(type.element) &&
        (std::isinf(tolerance) || std::abs(a - b) <= tolerance || (std::isnan(a) && std::isnan(b))))
      continue;
    return Error{text("has ", a, " at element ", i, ", and not ", b, " to within ", tolerance)};
  }
  return {};
}

static const char *reverse(const vmesh_tensor *input, int64_t, const vmesh_tensor *output,
                           int64_t) {
  int64_t width = getByteWidth(static_cast<ElementType>(input->element_type));
  int64_t count = countElements(std::span(input->shape, input->ndim));
  for (int64_t i : llvm::seq(count))
    std::memcpy(static_cast<char *>(output->data) + i * width,
                static_cast<char *>(input->data) + (count - 1 - i) * width, width);
  return nullptr;
}

static vmesh_custom_call lookupSymbol(StringRef name) {
  return name == "reverse" ? reverse : nullptr;
}

//===----------------------------------------------------------------------===//
// Awkward shards
//===----------------------------------------------------------------------===//

/// Visits the real elements of a rank, by their index in its buffer and in the global array.
static void forEachElement(const ShardGeometry &geometry, int64_t rank,
                           function_ref<void(int64_t local, int64_t global)> visit) {
  std::vector<Chunk<int64_t>> shard = geometry.getShard(rank);
  Shape padded = geometry.getPaddedShape();
  auto descend = [&](auto &self, size_t dim, int64_t local, int64_t global) -> void {
    if (dim == shard.size())
      return visit(local, global);
    for (int64_t i : llvm::seq(shard[dim].size))
      self(self, dim + 1, local * padded[dim] + i,
           global * geometry.getGlobalShape()[dim] + shard[dim].offset + i);
  };
  descend(descend, 0, 0, 0);
}

/// One of `count` parts that combine to `value` without rounding. Part 0 makes up the difference.
static double getPart(double value, ElementType type, Combiner by, int64_t part, int64_t count) {
  bool isOdd = part % 2 == 1;
  if (type == ElementType::Bool)
    return part == 0 ? value : by == Combiner::Min || by == Combiner::Prod;
  switch (by) {
  case Combiner::Sum:
    if (!isSigned(type))
      return std::floor((value + part) / count);
    return part == 0 ? value - (count - 1) : 1;
  case Combiner::Avg:
    return part == 0 ? value - (count - 1) : value + 1;
  case Combiner::Max:
    return isSigned(type) ? value - part : std::max(value - part, 0.0);
  case Combiner::Min:
    return value + part;
  case Combiner::Prod:
    break;
  }
  double sign = isSigned(type) ? -1 : 1;
  return part == 0 ? value * std::pow(sign, count / 2) : isOdd ? sign : 1;
}

/// A copy on the host of each rank's buffer.
using Shards = std::vector<std::vector<std::byte>>;

static Shards makePoisoned(const rt::ShardedArrayType &type) {
  std::vector shard(type.getLocalType().getByteSize(),
                    std::byte(type.element == ElementType::Bool ? 1 : 0xFF));
  return Shards(type.geometry.getMesh().getNumRanks(), shard);
}

static Shards distributeAwkwardly(const rt::ShardedArrayType &type, const Array &whole) {
  Shards shards = makePoisoned(type);
  const MeshShape &mesh = type.geometry.getMesh();
  for (int64_t rank : llvm::seq(mesh.getNumRanks()))
    forEachElement(type.geometry, rank, [&](int64_t local, int64_t global) {
      double value = load(whole, global);
      for (auto [axis, placement] : llvm::enumerate(type.geometry.getPlacements())) {
        int64_t count = mesh.getAxisSize(axis);
        if (placement.isPartial())
          value = getPart(value, type.element, placement.getCombiner(),
                          (mesh.getCoordinate(rank, axis) + global) % count, count);
      }
      store(type.element, shards[rank].data(), local, value);
    });
  return shards;
}

static Result<rt::ShardedArray> writeShards(rt::World &world, const rt::ShardedArrayType &type,
                                            const Shards &shards) {
  Result<rt::ShardedArray> array = rt::ShardedArray::allocate(world, type);
  if (!array)
    return array;
  for (auto [rank, shard] : llvm::enumerate(shards))
    if (Status status = world.write(rank, array->getShard(rank), shard.data(), shard.size());
        !status)
      return status.getError();
  return array;
}

/// Fails with `complaint` unless each rank of `array` has the real elements of the first of its
/// replicas: in `wanted`, or if that is null in the array itself.
static Status checkReplicas(const rt::ShardedArray &array, const Shards *wanted,
                            const std::string &complaint) {
  Shards actual = makePoisoned(array.getType());
  for (auto [rank, shard] : llvm::enumerate(actual))
    if (Status status =
            array.getWorld().read(rank, shard.data(), array.getShard(rank), shard.size());
        !status)
      return status;

  const ShardGeometry &geometry = array.getType().geometry;
  AxisSet replicated = 0;
  for (auto [axis, placement] : llvm::enumerate(geometry.getPlacements()))
    replicated |= placement.isReplicate() ? axisBit(axis) : 0;
  int64_t width = getByteWidth(array.getType().element);
  bool matches = true;
  for (int64_t rank : llvm::seq(geometry.getMesh().getNumRanks())) {
    int64_t firstRank = geometry.getMesh().getGroup(rank, replicated).front();
    const std::vector<std::byte> &first = (wanted ? *wanted : actual)[firstRank];
    forEachElement(geometry, rank, [&](int64_t local, int64_t) {
      matches &= std::memcmp(&actual[rank][local * width], &first[local * width], width) == 0;
    });
  }
  return matches ? Status() : Error{complaint};
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

using Arrays = std::vector<Array>;

static Result<std::unique_ptr<rt::World>> createWorld(const MeshShape &mesh) {
  if (getSettings().isEmulated)
    return rt::createCudaWorld(mesh, {.platform = emu::getPlatform()});
  return rt::createThreadWorld(mesh);
}

static Result<Arrays> runPlainly(rt::World &world, const rt::Program &code, const Arrays &arguments,
                                 uint64_t seed) {
  Result<rt::GlobalCall> call = rt::GlobalCall::create(world, code);
  if (!call)
    return call.getError();
  // On a GPU, a call that is repeated is replayed as a graph.
  for (int turn = 0; turn < (code.device == rt::DeviceKind::Cpu ? 1 : 2); ++turn) {
    for (size_t i = 0; i < arguments.size(); ++i)
      if (turn == 0 || code.type.isDonated[i])
        if (Status status = call->getArgument(i).distribute(arguments[i].data()); !status)
          return status.getError();
    if (Status status = call->run(seed); !status)
      return status.getError();
  }
  return call->getResults();
}

static Result<Arrays> runAwkwardly(rt::World &world, const rt::Program &code,
                                   const Arrays &arguments, uint64_t seed) {
  const rt::EntryType &type = code.type;
  std::vector<Shards> given;
  std::vector<rt::ShardedArray> storage;
  storage.reserve(arguments.size() + type.results.size());
  std::vector<rt::ShardedArray *> tensors;
  for (auto [argumentType, argument] : llvm::zip_equal(type.arguments, arguments)) {
    given.push_back(distributeAwkwardly(argumentType, argument));
    Result<rt::ShardedArray> array = writeShards(world, argumentType, given.back());
    if (!array)
      return array.getError();
    tensors.push_back(&storage.emplace_back(*array));
  }
  for (auto [result, donor] : llvm::zip_equal(type.results, type.donors)) {
    Result<rt::ShardedArray> array =
        donor ? storage[*donor] : writeShards(world, result, makePoisoned(result));
    if (!array)
      return array.getError();
    tensors.push_back(donor ? &storage[*donor] : &storage.emplace_back(*array));
  }

  if (Status status = world.run(code, tensors, seed, {}); !status)
    return status.getError();

  for (auto [i, shards] : llvm::enumerate(given))
    if (!type.isDonated[i])
      if (Status same = checkReplicas(storage[i], &shards, text("argument ", i, " has changed"));
          !same)
        return same.getError();
  Arrays results;
  for (const rt::ShardedArray *result : llvm::drop_begin(tensors, arguments.size())) {
    std::string complaint = text("the replicas of result ", results.size(), " differ");
    if (Status same = checkReplicas(*result, nullptr, complaint); !same)
      return same.getError();
    Result<Array> whole = result->assemble();
    if (!whole)
      return whole.getError();
    results.push_back(std::move(*whole));
  }
  return results;
}

namespace {

struct Diagnostics {
  std::string messages;
  ScopedDiagnosticHandler handler{&getContext(), [this](Diagnostic &diagnostic) {
                                    messages +=
                                        text(diagnostic.getLocation(), " ", diagnostic.str(), "\n");
                                  }};
};

} // namespace

Result<Expectation> runReference(const Program &program, uint64_t seed) {
  Diagnostics diagnostics;
  auto source = parseSourceString<ModuleOp>(program.text, &getContext());
  if (!source)
    return Error{"does not parse: " + diagnostics.messages};
  if (failed(selectEntry(*source, "main")))
    return Error{"is not imported: " + diagnostics.messages};
  auto main = source->lookupSymbol<func::FuncOp>("main");
  std::mt19937_64 random(seed);
  Arrays arguments;
  for (auto [type, interval] : llvm::zip_equal(main.getArgumentTypes(), program.arguments))
    arguments.push_back(drawArray(toArrayType(type), interval, random));
  FailureOr<Arrays> expected = reference::run(main, arguments, {seed, lookupSymbol});
  if (failed(expected))
    return Error{"the reference fails: " + diagnostics.messages};
  return Expectation{std::move(arguments), std::move(*expected)};
}

static FailureOr<std::unique_ptr<Executable>> compile(ModuleOp module,
                                                      const CompileOptions &options) {
  if (!getSettings().hasStandIn)
    return Executable::compile(module, "main", options);
  FailureOr<ObjectCode> object = compileToObject(module, "main", options);
  if (failed(object))
    return failure();
  Result<std::unique_ptr<Executable>> loaded = Executable::load(*object, options.lookupSymbol);
  if (!loaded)
    return emitError(module.getLoc(), loaded.getError().message);
  return std::move(*loaded);
}

Outcome runAgainstReference(const Program &program, uint64_t seed, const char *kernels,
                            const std::string &memory, const std::string &hardware) {
  llvm::PrettyStackTraceString onCrash(program.text.c_str());
  Diagnostics held;
  const std::string &diagnostics = held.messages;
  Result<Expectation> reference = runReference(program, seed);
  if (!reference)
    return {reference.getError().message};
  const auto &[arguments, expected] = *reference;

  auto lowered = parseSourceString<ModuleOp>(program.text, &getContext());
  CompileTarget target =
      getSettings().isEmulated ? CompileTarget::CudaEmulated : CompileTarget::Cpu;
  CompileOptions options{
      {.fallback = "ignore", .memory = memory, .hardware = hardware, .kernels = kernels},
      getSettings().cpu,
      lookupSymbol,
      target};
  auto compiled = compile(*lowered, options);
  if (failed(compiled))
    return {"does not compile: " + diagnostics};
  const rt::Program &code = (*compiled)->getProgram();
  Result<std::unique_ptr<rt::World>> world = createWorld(code.type.mesh);
  if (!world)
    return {"has no ranks: " + world.getError().message};

  Outcome outcome{"", code.type, (*compiled)->getExplanation()->collectives.size()};
  for (auto run : {runPlainly, runAwkwardly}) {
    const char *shards = run == runPlainly ? "on plain shards, " : "on awkward shards, ";
    Result<Arrays> results = run(**world, code, arguments, seed);
    if (!results)
      return {text("the run fails: ", shards, results.getError().message)};
    for (auto [i, actual, wanted, tolerance] :
         llvm::enumerate(*results, expected, program.tolerances))
      if (Status same = compare(actual, wanted, tolerance); !same)
        return {text("P1: ", shards, "result ", i, " ", same.getError().message)};
    outcome.results = std::move(*results);
  }
  return outcome;
}

} // namespace vmesh::test
