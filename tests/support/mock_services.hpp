#pragma once

#include "support/toy_gate.hpp"

namespace gradgate::testing {

/// Gates some lines of Python, with every service's address at a mock on loopback.
class MockServices : public ToyGate {
 protected:
  int run_lines(const std::string& lines, const std::string& env = "{}") {
    // In one write, as a tracker's thread may print at any time.
    sandbox.write("train.py",
                  "import os\nMOCK = os.environ['MOCK']\n" + lines + "\nos.write(1, b'\\nstep 1 loss 1.5\\n')\n");
    sandbox.write("toy.yaml", fmt::format("subject: {{command: python train.py, probe: false, env: {}}}\n"
                                          "grid: {{world_size: [1]}}\n",
                                          env));
    const Finished finished = sandbox.run(
        {"python", source_path("tests/support/mock_service.py"), "requests", "gradgate", "run", "toy.yaml"});
    output = finished.output;
    return finished.status;
  }

  std::string requests() { return sandbox.read("requests"); }
};

}  // namespace gradgate::testing
