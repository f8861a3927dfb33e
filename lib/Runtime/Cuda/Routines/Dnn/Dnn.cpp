//===- Dnn.cpp - Attention and convolutions by cuDNN ----------------------===//
//
// NVIDIA's front end builds the graphs, and knows each engine's limits on shapes and types. It is
// slow to compile, so this is the one file that includes it.
//
//===----------------------------------------------------------------------===//

#include "Dnn.h"

#include <cudnn_frontend.h>
#include <dlfcn.h>

// NOLINTNEXTLINE(readability-identifier-naming)
void *cudnn_frontend::cudnn_dlhandle = nullptr;

#define VMESH_FRONTEND(call)                                                                       \
  do {                                                                                             \
    if (fe::error_t outcome = (call); outcome.is_bad())                                            \
      return describeRefusal(outcome.get_message());                                               \
  } while (false)

namespace vmesh::rt::cuda {

namespace fe = cudnn_frontend;
using fe::graph::Graph;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

static Error describeRefusal(const std::string &reason) {
  constexpr size_t kMostLetters = 200;
  return {"cuDNN refused: " + reason.substr(0, std::min(kMostLetters, reason.find('\n')))};
}

static fe::DataType_t toFrontendType(ElementType element) {
  return element == ElementType::F16    ? fe::DataType_t::HALF
         : element == ElementType::BF16 ? fe::DataType_t::BFLOAT16
                                        : fe::DataType_t::FLOAT;
}

namespace {

/// A tensor's id is its position in the call, from 1.
class GraphBuilder {
public:
  GraphBuilder(Graph &graph, const RoutineCall &call, Leeway leeway)
      : graph(graph), call(call), leeway(leeway) {
    graph.set_io_data_type(toFrontendType(call.tensors[0].element))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
  }

  void build() {
    if (call.name == "attention")
      addAttention();
    else if (call.name == "attention_grad")
      addAttentionGrad();
    else if (call.name == "convolution")
      finish(2, graph.conv_fprop(take(0), take(1), slide<fe::graph::Conv_fprop_attributes>()));
    else if (call.name == "convolution_input_grad")
      finish(2, graph.conv_dgrad(take(0), take(1), slide<fe::graph::Conv_dgrad_attributes>()));
    else
      finish(2, graph.conv_wgrad(take(1), take(0), slide<fe::graph::Conv_wgrad_attributes>()));
  }

private:
  /// Attention's tensors all have four dims. Those of a convolution have the groups merged into
  /// the channels of an image and into the filters of a weight, and name their channels second.
  void describe(size_t position, fe::graph::Tensor_attributes &tensor) const {
    Shape dims = call.tensors[position].shape;
    bool slides = call.name.starts_with("convolution");
    if (slides) {
      bool isWeight = position == (call.name == "convolution_weight_grad" ? 2 : 1);
      auto group = isWeight ? dims.begin() : dims.end() - 2;
      group[1] *= group[0];
      dims.erase(group);
    } else {
      dims.resize(4, 1);
    }
    Shape strides(dims.size(), 1);
    for (size_t dim = dims.size() - 1; dim > 0; --dim)
      strides[dim - 1] = strides[dim] * dims[dim];
    for (Shape *numbers : {&dims, &strides})
      if (slides)
        std::rotate(numbers->begin() + 1, numbers->end() - 1, numbers->end());
    tensor.set_name("t" + std::to_string(position))
        .set_uid(static_cast<int64_t>(position) + 1)
        .set_dim(dims)
        .set_stride(strides)
        .set_data_type(toFrontendType(call.tensors[position].element));
  }

  Tensor take(size_t position) {
    fe::graph::Tensor_attributes tensor;
    describe(position, tensor);
    return graph.tensor(tensor);
  }

  Tensor finish(size_t position, const Tensor &tensor) const {
    describe(position, tensor->set_output(true));
    return tensor;
  }

  template <typename Attributes>
  Attributes slide() const {
    auto count = std::ssize(call.options) / 3;
    auto part = [&](int64_t index) {
      return Shape(call.options.begin() + index * count,
                   call.options.begin() + (index + 1) * count);
    };
    return Attributes().set_stride(part(0)).set_padding(part(1)).set_dilation(part(2));
  }

  template <typename Attributes>
  Attributes attend(size_t bias) {
    Attributes options;
    options.set_attn_scale(static_cast<float>(call.options[0]))
        .set_causal_mask(call.options[1] != 0);
    if (bias < call.numOperands)
      options.set_bias(take(bias));
    return options;
  }

  void addAttention() {
    size_t first = call.numOperands;
    bool givesPeak = call.countResults() == 3;
    auto options = attend<fe::graph::SDPA_attributes>(3).set_generate_stats(!givesPeak);
    if (givesPeak)
      options.set_logit_max(take(first + 1)).set_score_sum_exp(take(first + 2));
    auto [result, sums] = graph.sdpa(take(0), take(1), take(2), options);
    finish(first, result);
    if (!givesPeak)
      finish(first + 1, sums);
  }

  void addAttentionGrad() {
    auto options = attend<fe::graph::SDPA_backward_attributes>(6);
    auto results = graph.sdpa_backward(take(0), take(1), take(2), take(3), take(4), take(5),
                                       options.set_deterministic_algorithm(!leeway.allowsAnyOrder));
    for (size_t i = 0; i < results.size(); ++i)
      finish(call.numOperands + i, results[i]);
  }

  Graph &graph;
  const RoutineCall &call;
  Leeway leeway;
};

} // namespace

/// Gives the size of the workspace. With no handle, the graph must know its device.
static Result<int64_t> buildGraph(Graph &graph, const RoutineCall &call, Leeway leeway,
                                  cudnnHandle_t handle) {
  constexpr int64_t kFreeWorkspace = int64_t{64} << 20;
  GraphBuilder(graph, call, leeway).build();
  VMESH_FRONTEND(graph.validate());
  VMESH_FRONTEND(handle ? graph.build_operation_graph(handle) : graph.build_operation_graph());
  VMESH_FRONTEND(graph.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}));
  using Note = fe::NumericalNote_t;
  std::vector<Note> barred = {Note::REDUCED_PRECISION_REDUCTION};
  if (!leeway.allowsAnyOrder)
    barred.push_back(Note::NONDETERMINISTIC);
  if (call.tensors[0].element == ElementType::F32)
    barred.push_back(Note::DOWN_CONVERT_INPUTS);
  if (call.tensors[0].element == ElementType::F32 && !leeway.allowsTf32)
    barred.push_back(Note::TENSOR_CORE);
  // An engine that stores the scores, or all the windows, is no better than generated code.
  int64_t most = kFreeWorkspace;
  for (const ArrayType &tensor : call.tensors)
    most += 2 * tensor.getByteSize();
  graph.deselect_numeric_notes(barred).deselect_workspace_greater_than(most);
  VMESH_FRONTEND(graph.check_support());
  VMESH_FRONTEND(graph.build_plans());
  int64_t bytes = 0;
  VMESH_FRONTEND(graph.get_workspace_size(bytes));
  return bytes;
}

/// The front end throws where it lacks a symbol, and in some of its checks.
template <typename Work>
static auto guard(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception &problem) {
    return describeRefusal(problem.what());
  }
}

/// The front end opens libraries by name, and so finds those that the platform has opened.
static Status loadDnn(const CudaPlatform &platform) {
  constexpr size_t kOldest = 91000;
  Result<void *> getVersion = platform.resolve(CudaLibrary::Dnn, "cudnnGetVersion");
  VMESH_TRY(getVersion);
  VMESH_TRY(platform.resolve(CudaLibrary::Runtime, "cudaGetDevice"));
  if (size_t code = reinterpret_cast<decltype(&cudnnGetVersion)>(*getVersion)(); code < kOldest)
    return Error{"cuDNN is " + std::to_string(code / 10000) + "." +
                 std::to_string(code / 100 % 100) + ", and vmesh needs 9.10 or later"};
  static std::once_flag once;
  std::call_once(once, [] { fe::cudnn_dlhandle = dlopen("libcudnn.so.9", RTLD_NOW); });
  return {};
}

namespace {

class Dnn final : public RoutineLibrary {
public:
  explicit Dnn(Owned<cudnnHandle_t> handle) : handle(std::move(handle)) {}

  Result<RoutinePlan> plan(const RoutineCall &call, Leeway leeway) override {
    auto graph = std::make_shared<Graph>();
    Result<int64_t> bytes = guard([&] { return buildGraph(*graph, call, leeway, handle.get()); });
    VMESH_TRY(bytes);
    auto queue = [this, graph, count = std::ssize(call.tensors)](void *const *buffers,
                                                                 void *space) {
      std::unordered_map<int64_t, void *> addresses;
      for (int64_t i = 0; i < count; ++i)
        addresses[i + 1] = buffers[i];
      return guard([&]() -> Status {
        VMESH_FRONTEND(graph->execute(handle.get(), addresses, space));
        return {};
      });
    };
    return RoutinePlan{queue, *bytes};
  }

private:
  Owned<cudnnHandle_t> handle;
};

} // namespace

OpenedLibrary openDnn(Device &device, CUstream stream, const CudaPlatform &platform) {
  VMESH_TRY(loadDnn(platform));
  return guard([&]() -> OpenedLibrary {
    cudnnHandle_t handle = nullptr;
    VMESH_TRY(checkCode(fe::detail::create_handle(&handle), "cudnnCreate"));
    Owned<cudnnHandle_t> owned = device.own(handle, fe::detail::destroy_handle);
    VMESH_TRY(checkCode(fe::detail::set_stream(handle, stream), "cudnnSetStream"));
    return {std::make_unique<Dnn>(std::move(owned))};
  });
}

Result<int64_t> planDnnOffline(const RoutineCall &call, Leeway leeway, int architecture,
                               std::string_view properties) {
  VMESH_TRY(loadDnn(getInstalledCudaPlatform()));
  return guard([&]() -> Result<int64_t> {
    auto device = std::make_shared<fe::DeviceProperties>();
    VMESH_FRONTEND(device->deserialize({properties.begin(), properties.end()}));
    Graph graph;
    graph.set_device_properties(device).set_sm_version(architecture);
    return buildGraph(graph, call, leeway, nullptr);
  });
}

} // namespace vmesh::rt::cuda
