#pragma once

#include "data/dataset.hpp"
#include "gradgate/recorder.hpp"

namespace gradgate::builtin {

/// The training that every layout must equal: one device, whole batches, LibTorch's own optimizers and clipping.
void train_on_one_device(const Options& options, const Dataset& dataset, at::Device device, Recorder& recorder);

}  // namespace gradgate::builtin
