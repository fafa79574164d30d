#include "common/text.hpp"
#include "options/builtin.hpp"
#include "trainer_test.hpp"

namespace gradgate::testing {
namespace {

TEST(FaultsCommand, ListsTheCatalogue) {
  const Sandbox sandbox;
  const Finished listed = sandbox.run({"gradgate", "faults"});
  EXPECT_EQ(listed.status, 0);
  for (const builtin::Fault& fault : builtin::faults()) EXPECT_THAT(listed.output, HasSubstr(fault.name + ": "));
  EXPECT_EQ(Json::parse(sandbox.run({"gradgate", "faults", "--json"}).output)["faults"].size(),
            builtin::faults().size());
}

TEST(FaultsCommand, SuggestsTheNearestName) {
  const Finished refused = Sandbox().run({"gradgate", "faults", "divide_twise"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.output, HasSubstr("did you mean `divide_twice`"));
}

using Commands = TrainerTest;

TEST_F(Commands, TheScenarioThatFaultsPrintsShowsTheFault) {
  const std::string output = sandbox.run({"gradgate", "faults", "divide_twice"}).output;
  sandbox.write("fault.yaml", output.substr(output.find('{')));
  EXPECT_EQ(sandbox.run({"gradgate", "run", "fault.yaml"}).status, 1);
}

std::map<std::string, std::string> statuses_in(const Finished& doctor) {
  std::map<std::string, std::string> statuses;
  const Json answer = Json::parse(doctor.output);
  for (const Json& check : answer["checks"]) statuses[check["subject"]] = check["status"];
  return statuses;
}

TEST_F(Commands, DoctorFindsThisEnvironmentHealthy) {
  const Finished doctor = sandbox.run({"gradgate", "doctor", "--json"});
  EXPECT_EQ(doctor.status, 0) << doctor.output;
  for (const char* subject : {"trainer", "MPI", "Python", "PyTorch", "probe", "devices"})
    EXPECT_EQ(statuses_in(doctor)[subject], "ok") << subject;
}

TEST_F(Commands, DoctorSaysWhatIsBroken) {
  const fs::path python = sandbox.write("python", "#!/bin/sh\necho 'ImportError: libcudnn.so.9' >&2\nexit 1\n");
  fs::permissions(python, fs::perms::owner_all);
  // Open MPI is left with no collectives for more than one rank.
  const Finished doctor = sandbox.run({"gradgate", "doctor", "--json", "--python", python},
                                      {{"OMPI_MCA_coll", "self"}, {"TMPDIR", sandbox.path()}});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_EQ(statuses_in(doctor)["MPI"], "broken");
  EXPECT_EQ(statuses_in(doctor)["Python"], "broken");
  EXPECT_THAT(doctor.output, HasSubstr("ImportError: libcudnn.so.9"));
}

}  // namespace
}  // namespace gradgate::testing
