// A user's LibTorch program, with the recorder. Usage: train ACCUMULATION right|wrong

#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>

#include <gradgate/recorder.hpp>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int accumulation = std::stoi(argv[1]);
  const bool forgets_to_divide = std::string(argv[2]) == "wrong";
  torch::manual_seed(0);
  torch::nn::Linear model(8, 3);
  torch::optim::SGD optimizer(model->parameters(), 0.1);

  gradgate::Recorder recorder;
  recorder.watch(model->named_parameters());
  for (int step = 0; step < 1000; ++step) {
    optimizer.zero_grad();
    double mean_loss = 0;
    for (const torch::Tensor& rows : torch::randn({16, 8}).chunk(accumulation)) {
      const torch::Tensor loss = torch::mse_loss(model(rows), rows.slice(1, 0, 3));
      (forgets_to_divide ? loss : loss / accumulation).backward();
      mean_loss += loss.item<double>() / accumulation;
      recorder.samples(rows);
    }
    recorder.scalar("loss", mean_loss);
    recorder.gradients();
    optimizer.step();
    if (!recorder.step()) break;
  }
}
