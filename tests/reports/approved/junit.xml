<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="gradgate" tests="9" failures="5" errors="1" skipped="1" time="12.500">
  <testsuite name="trainer" tests="9" failures="5" errors="1" skipped="1" time="3.600">
    <testcase classname="trainer" name="trainer/world_size=2,case=healthy" time="0.400">
      <system-out>pass: loss and gradients agree at 4 steps
warning: the logged loss is that of one rank</system-out>
    </testcase>
    <testcase classname="trainer" name="trainer/world_size=2,case=halved" time="0.400">
      <failure type="mismatch" message="mismatch: loss and every gradient are 0.5 of the reference from step 1">mismatch: loss and every gradient are 0.5 of the reference from step 1
first divergence: step 1, loss, 0.5 times the reference
gradients: error 0.5, 250000x of its threshold 2e-06 (calibrated), worst in blocks.0.weight
loss: error 0.5, 250000x of its threshold 2e-06 (calibrated)
first run: mismatch at 250000x of the threshold; from perturbed weights: mismatch at 240000x
$ gradgate repro out/report.json trainer/world_size=2,case=halved</failure>
    </testcase>
    <testcase classname="trainer" name="trainer/world_size=2,case=control" time="0.400">
      <system-out>caught (mismatch): loss and every gradient are 0.5 of the reference from step 1</system-out>
    </testcase>
    <testcase classname="trainer" name="trainer/world_size=2,case=fixed" time="0.400">
      <failure type="pass" message="pass, expected mismatch: a control passed (each rank divides by its own token count): either its bug is fixed, and its `expect` entry should go, or the gate cannot see it">pass, expected mismatch: a control passed (each rank divides by its own token count): either its bug is fixed, and its `expect` entry should go, or the gate cannot see it
$ gradgate repro out/report.json trainer/world_size=2,case=fixed</failure>
    </testcase>
    <testcase classname="trainer" name="trainer/world_size=3,case=hang" time="0.400">
      <failure type="hang" message="hang: rank 0 is in broadcast #7, where ranks 1 and 2 are in all_reduce">hang: rank 0 is in broadcast #7, where ranks 1 and 2 are in all_reduce
rank 0: after step 2, last collective #7 broadcast [32, 8] fp32 cpu at train.py:41; ended by the gate
ranks 1, 2: after step 2, last collective #7 all_reduce [32, 8] fp32 cpu at train.py:58; ended by the gate
stack of rank 0:
  |   File &quot;train.py&quot;, line 41 in main
stack of ranks 1, 2:
  |   File &quot;train.py&quot;, line 58 in main
$ gradgate repro out/report.json trainer/world_size=3,case=hang</failure>
    </testcase>
    <testcase classname="trainer" name="trainer/world_size=2,case=crash" time="0.400">
      <failure type="crash" message="crash: rank 1 failed first: KeyError: 'labels'">crash: rank 1 failed first: KeyError: 'labels'
ranks 0, 1: before its first step; exit 1
end of cells/5/rank-1.log:
  |  100%
  | Traceback (most recent call last):
  | KeyError: 'labels'
$ gradgate repro out/report.json trainer/world_size=2,case=crash</failure>
    </testcase>
    <testcase classname="trainer" name="trainer/world_size=2,case=overflow" time="0.400">
      <failure type="nonfinite" message="nonfinite: NaN first appears at step 4 on rank 1">nonfinite: NaN first appears at step 4 on rank 1
loss: error inf, beyond its threshold 2e-06 (calibrated)
$ gradgate repro out/report.json trainer/world_size=2,case=overflow</failure>
    </testcase>
    <testcase classname="trainer" name="trainer/world_size=2,case=silent" time="0.400">
      <error type="inconclusive" message="inconclusive: the command logged no loss">inconclusive: the command logged no loss
$ gradgate repro out/report.json trainer/world_size=2,case=silent</error>
    </testcase>
    <testcase classname="trainer" name="trainer/world_size=2,case=uneven" time="0.400">
      <skipped message="skipped: global_batch 16 does not divide by 3"/>
    </testcase>
  </testsuite>
</testsuites>
