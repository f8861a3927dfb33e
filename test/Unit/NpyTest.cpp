//===- NpyTest.cpp - Reading .npy files, whole and damaged ----------------===//

#include "vmesh/Runtime/Files/Npy.h"

#include "llvm/Support/FileUtilities.h"

#include <gtest/gtest.h>

#include <fstream>

namespace vmesh::rt {

using namespace std::string_literals;

static Result<Array> read(const std::string &bytes) {
  llvm::SmallString<128> path;
  EXPECT_FALSE(llvm::sys::fs::createTemporaryFile("vmesh", "npy", path));
  llvm::FileRemover remover(path);
  std::ofstream(path.c_str(), std::ios::binary) << bytes;
  return readNpy(path.c_str());
}

static std::string makeFile(const std::string &dictionary, const std::string &elements,
                            char version = 1) {
  std::string header = "{" + dictionary + "}\n";
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + elements;
}

/// The elements must be [[1, 2, 3], [4, 5, 6]].
static void expectMatrix(Result<Array> array) {
  ASSERT_TRUE(array) << array.getError().message;
  ASSERT_EQ(array->getType().str(), "2x3xi16");
  EXPECT_TRUE(std::ranges::equal(array->elements<int16_t>(), std::array{1, 2, 3, 4, 5, 6}));
}

constexpr const char *kMatrix = "'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), ";
const std::string kElements = "\1\0\2\0\3\0\4\0\5\0\6\0"s;

TEST(Npy, ReadsEveryVersionAndOrder) {
  for (char version : {1, 2, 3})
    expectMatrix(read(makeFile(kMatrix, kElements, version)));
  expectMatrix(read(makeFile("'shape': (2, 3), 'fortran_order': True, 'descr': '>i2'",
                             "\0\1\0\4\0\2\0\5\0\3\0\6"s)));
}

TEST(Npy, ReadsItsOwnHeaders) {
  for (ElementType element :
       {ElementType::Bool, ElementType::U8, ElementType::F16, ElementType::F64})
    for (const Shape &shape : {Shape{}, Shape{5}, Shape{3, 0, 2}}) {
      ArrayType type{element, shape};
      Result<Array> array = read(*makeNpyHeader(type) + std::string(type.getByteSize(), '\0'));
      ASSERT_TRUE(array) << array.getError().message;
      EXPECT_EQ(array->getType(), type);
    }
  EXPECT_FALSE(makeNpyHeader({ElementType::BF16, {2}}));
}

TEST(Npy, RefusesAFileCutAtAnyLength) {
  for (char version : {1, 2}) {
    std::string file = makeFile(kMatrix, kElements, version);
    for (size_t length = 0; length < file.size(); ++length)
      EXPECT_FALSE(read(file.substr(0, length))) << length << " bytes";
  }
}

TEST(Npy, SaysWhatIsWrong) {
  auto expectError = [](const std::string &file, const char *cause) {
    Result<Array> array = read(file);
    ASSERT_FALSE(array) << cause;
    EXPECT_NE(array.getError().message.find(cause), std::string::npos) << array.getError().message;
  };
  auto describe = [](const std::string &descr, const std::string &shape) {
    return makeFile("'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape, "");
  };
  expectError("1, 2, 3, 4, 5, 6, 7, 8\n", "not a .npy file");
  expectError(makeFile(kMatrix, kElements, 4), "format version 4");
  expectError(makeFile(kMatrix, "\1"), "truncated");
  expectError(describe("<U3", "(2,)"), "'<U3'");
  expectError(describe("<f4", "(-2,)"), "malformed");
  expectError(describe("<f4", "(4294967296, 4294967296)"), "too many elements");
}

} // namespace vmesh::rt
