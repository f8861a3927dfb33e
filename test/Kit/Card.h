//===- Card.h - What the first GPU can do without vmesh -------------------===//

#pragma once

#include "Case.h"

#include <memory>

namespace vmesh::kit {

class Card {
public:
  /// Fails if there is no driver, or no GPU.
  static Result<std::unique_ptr<Card>> open();
  virtual ~Card() = default;

  virtual int countGpus() const = 0;
  virtual std::string getName() const = 0;
  /// Bytes a second, from the memory's clock and the width of its bus; 0 if the driver does not
  /// say.
  virtual double getRatedBandwidth() const = 0;
  /// The seconds of the driver's copy from device to device that reads and writes `bytes` in all.
  virtual Result<double> timeCopy(int64_t bytes) = 0;
  /// The seconds of a plain call of cuBLASLt.
  virtual Result<double> timeProduct(const Product &product) = 0;
};

} // namespace vmesh::kit
