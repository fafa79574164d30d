#include "reports/remarks.hpp"

namespace gradgate {

std::string_view wording_of(Topic topic) {
  switch (topic) {
    // General.
    case Topic::none:
      return "";
    case Topic::as_given:
      return "{0}";
    case Topic::and_also:
      return "{0}. Also, {1}";
    case Topic::of_log:
      return "{0}: {1}";

    // Lining logs up.
    case Topic::counts_from_zero:
      return "the {0} counts steps from 0, so its step 0 is step 1 here";
    case Topic::lines_are_steps:
      return "the {0} prints no steps; each of its lines is taken as {1} steps";
    case Topic::window_means:
      return "{0} is a mean over a logging window, so both runs are averaged over the same steps";
    case Topic::unlike_windows:
      return "{0} is not compared at {1:#step}: one run logs a mean over a window, and the other lacks steps of that "
             "window; log every step in one of them";
    case Topic::other_intervals:
      return "{0} is logged every {1:#step} in the reference and every {2:#step} in the candidate";
    case Topic::starts_late:
      return "the {0} starts at step {1}, as after a resume; earlier steps are not compared";
    case Topic::epochs_against_steps:
      return "one run logs once an epoch and the other by steps, so their training is not compared";
    case Topic::smoothed:
      return "{0} is smoothed: each value is the mean of the last {1} compared";
    case Topic::several_references:
      return "the reference is the mean of {0} runs, whose spread widens the thresholds";
    case Topic::chosen_steps:
      return "only steps from {0} to {1:=the end|}{1:?|} are compared";

    // Runs that cannot be compared.
    case Topic::could_not_run:
      return "the {0} could not be run: {1}";
    case Topic::interrupted:
      return "the {0} was interrupted";
    case Topic::probe_failed:
      return "gradgate's probe failed in rank {0} of the {1}, which says nothing about the training. To gate it "
             "through its log, set `probe: false`. The error: {2}";
    case Topic::unreadable_record:
      return "the {0}'s record cannot be read: {1}";
    case Topic::needs_gpu:
      return "{0}{1:? (|)} needs a GPU, and the gate ran this training on the CPU. Choose the script's plain PyTorch "
             "path, or gate it on a GPU with `device: cuda`";
    case Topic::needs_own_gpus:
      return "the gate made the ranks share GPUs, so each saw only one, and the training raised `{0}`{1:? (|)}. Gate "
             "it with a GPU for each rank, or with `device: cpu`";
    case Topic::reference_failed:
      return "the reference failed";
    case Topic::no_training:
      return "the reference left before its first step, so nothing was compared. The end of its log may say why: a "
             "missing argument, no data, or a checkpoint that says the work is done. If it trains without PyTorch, set "
             "`probe: false`, and print lines such as `step 3 loss 1.23` or name its log under `subject.logs`";
    case Topic::no_trace:
      return "the {0} left no trace, so no gradient was seen: {1:=the probe started in none of its processes. It needs "
             "a Python without -I, -E or -S, and outside any container that the command starts|the probe was in its "
             "Python, and saw no PyTorch training there}. To gate a training by its log alone, set `probe: false`, or "
             "pass --no-probe";
    case Topic::unseeded_weights:
      return "the reference does not repeat: its initial weights differ from run to run, `{0}` among them. Seed the "
             "model";
    case Topic::unseeded_rows:
      return "the reference does not repeat: it trains on other samples from run to run, from step {0}. Seed the data "
             "and its order";
    case Topic::does_not_repeat:
      return "the reference does not repeat: a second run differs in `{0}` at step {1}. Seed everything, and turn on "
             "deterministic algorithms";
    case Topic::no_group:
      return "world_size is {0}, but rank {1} trained in a group of {2}, so the ranks never formed one. Call "
             "init_process_group, or use the launcher that the script expects";
    case Topic::other_interpreter:
      return "the reference was to run under {0}, and ran under {1}. Have the command find its Python and its launcher "
             "on PATH, and install that launcher in both environments";
    case Topic::installed_copy:
      return "the training imports {0}, an installed copy of a file that has changed, so both sides ran the same "
             "code. Install the project with `pip install -e`";
    case Topic::other_version:
      return "{0} is {1} in the reference, and {2} in the candidate";
    case Topic::trains_otherwise:
      return "`{1}` trains otherwise than `{0}`, as it must: they differ in `{2}` from step {3}";
    case Topic::cost_of_precision:
      return "computing in {0} and not in {1} moves the gradients by {2:%.2g} at the first step, and by {3:%.2g} at "
             "most";
    case Topic::ended_sooner:
      return "the steps after {0}, where the ranks had used their data up";
    case Topic::too_few_traces:
      return "world_size is {0}, but {1:#rank} wrote a trace. On several machines, put the output folder where all of "
             "them see it";

    // Devices, steps and precision.
    case Topic::shared_gpus:
      return "to share GPUs, each rank was made a node of its own, so its local rank was 0";
    case Topic::replaced_calls:
      return "the gate replaced: {0:,}";
    case Topic::cpu_tensor_in_collective:
      return "rank {0} hands {1} a CPU tensor{2:? at |} while its model is on {3}: NCCL refuses that. Move the tensor "
             "to the device first";
    case Topic::optimizer_miscounts:
      return "in {0:=the candidate|the reference|both runs}, {1}'s own step count is {2} after {3:#update}, which "
             "changes its bias correction. {4:=Look for what resets or reloads its state|Look for a step that only "
             "sets up its state, as get_optimizer_state_dict makes before the first update}";
    case Topic::skipped_by_one:
      return "the loss scaler skipped step {0} in the {1} only, so the runs part there. Start from a lower loss scale";
    case Topic::other_update_count:
      return "rank {0} of the candidate made {1:#update} and the reference {2}";
    case Topic::coarser_precision:
      return "the candidate computes in {0} and the reference in {1}, so the thresholds are those of {0}. If that is "
             "not meant, look for an autocast or a cast that only this layout has";
    case Topic::layout_ignored:
      return "the runs agree, but `{0}` is {1} and {2:=no rank made more than |every rank holds all of the "
             "parameters|every rank holds all of the optimizer's state|every rank trained the whole model on the whole "
             "batch}{3:?| forward pass}{4:=|es}{3:=| in a step}, so that layout never took effect. Look at whether the "
             "script reads the option that sets it";
    case Topic::zero_unseen:
      return "whether `zero` took effect, as the optimizer shows no state";
    case Topic::data_not_split:
      return "splitting the data, as every rank trained on the whole batch";

    // Tensors.
    case Topic::other_tensors:
      return "the runs do not hold the same tensors: `{0}` has {1} elements in the reference and {2} in the candidate. "
             "If the script splits or renames it by hand, say how under `subject.shards` or `subject.rename`, or give "
             "a "
             "function from the one state dict to the other under `subject.convert`";
    case Topic::partial_tensor:
      return "the pieces that the {0}'s ranks recorded of `{1}` at step {2} do not make up the tensor. Look at how it "
             "is sharded";
    case Topic::reference_tensors_nonfinite:
      return "the reference's tensors are not finite at step {0}, so there is nothing to compare with. Make the "
             "training finite on one device first";
    case Topic::no_gradient_at:
      return "the candidate recorded no gradient at step {0}";
    case Topic::tensor_not_recorded:
      return "the candidate did not record `{0}` at step {1}";
    case Topic::round_off_blinds:
      return "from step {0} round-off alone moves the reference's gradients so far that the threshold is {1:%.0f}, "
             "which would hide a real bug. Gate fewer steps, a lower learning rate or a finer precision";
    case Topic::round_off_blinds_tensor:
      return "round-off alone moves the gradient of `{0}` so far that half of it would pass at every step. Gate a "
             "larger batch or a finer precision";
    case Topic::users_threshold_blinds:
      return "`gradients` has a threshold of {0:%.0f}, which would let a halved tensor pass. Lower it, or set it to "
             "`auto` or `off`";
    case Topic::gradients_near_round_off:
      return "the gradient of `{0}`{1:? and of | more tensor}{2:=|s}, too near round-off to judge";
    case Topic::not_calibrated:
      return "the reference's nudged rerun failed or ignored the nudge, so the thresholds are the defaults";
    case Topic::buffer_starts_apart:
      return "ranks {0} and {1} start with different values of the buffer `{2}`";
    case Topic::buffer_not_compared:
      return "the buffer `{0}`{1:? and | more}, {2:=which each rank computes from its own rows and DDP overwrites with "
             "the first rank's|which every micro-batch moves|whose shape follows the input or the layout|which has no "
             "certain counterpart in the other run|whose first values differ|which the ranks that share a model may "
             "have split between them|which differs between two runs of the reference|which has the reference's norm, "
             "as a queue of the same rows in another order has}";
    case Topic::buffer_may_be_read:
      return "the gradients would differ if the forward pass read {0}";

    // Rows, noise and pins.
    case Topic::rows_drawn_again:
      return "the candidate draws {0} rows a second time before the reference repeats any. If its ranks are meant to "
             "divide the data between them, they must shuffle with the same seed";
    case Topic::workers_draw_alike:
      return "in both runs the loader's workers draw the same random numbers as each other, so their augmentations "
             "repeat. Seed the generator from `get_worker_info().seed`";
    case Topic::ranks_augment_alike:
      return "the loaders' workers on ranks {0} and {1} draw the same random numbers, and so augment other rows in the "
             "same way. Add the rank to their seed";
    case Topic::stages_start_alike:
      return "two stages of the pipeline draw the same initial numbers, for `{0}` and `{1}`. Add the stage to the seed";
    case Topic::draws_repeat:
      return "step {0} draws the random numbers of step {1} again in the reference{2:=| and in the candidate}, and so "
             "the same dropout masks. Look for a seed that is set inside the loop";
    case Topic::shared_draws:
      return "ranks {0} and {1} draw the same random numbers for other rows, and so the same dropout masks or noise. "
             "Add the "
             "rank to the seed once the model is built";
    case Topic::noise_follows_layout:
      return "the runs differ, but {0:=dropout draws other masks in each layout|batch norm takes its statistics from "
             "the micro-batch|the training draws other random numbers in each layout} (at `{1}`), so that proves "
             "nothing. With `pin: auto`, the default, the gate takes that out of a Python training; `neutralize: true` "
             "under `subject` turns dropout and batch statistics off";
    case Topic::unpinnable_layer:
      return "the runs differ, but {0} (at `{1}`) depends on how the batch is split and cannot be pinned, so that "
             "proves nothing. Gate the training without it";
    case Topic::guessed_split:
      return "the runs differ, but the gate had to guess which of the reference's weights `{0}` is, or which part of "
             "one, "
             "as its first values do not tell. Say how it is split under `subject.shards`, or how it is paired under "
             "`subject.convert`";
    case Topic::pin_trouble:
      return "the runs differ, but the gate could not make them alike first, so that proves nothing: {0}{1:? (at "
             "`|`)}. Name the function that makes a batch under `subject.batches`, or seed the script so that every "
             "layout has the same weights and global batches";
    case Topic::pin_missed:
      return "the runs differ, but the gate could not make them alike first, so that proves nothing: its {0} could not "
             "be pinned. Name the function that makes a batch under `subject.batches`, or seed the script so that "
             "every layout has the same weights and global batches";
    case Topic::could_not_pin:
      return "the runs may have other {0}, which the gate could not pin, so their difference proves nothing. Seed the "
             "script so that every layout has the same weights and global batches";
    case Topic::fails_under_pins:
      return "the runs differ in their weights, rows or random draws, and the {0} failed when the gate made those "
             "alike. Name the function that makes a batch under `subject.batches`, or seed the script so that every "
             "layout has the same weights and global batches";
    case Topic::race_or_rare_draw:
      return "the result does not repeat: one run of this layout differed from the reference in `{0}` at step {1}, by "
             "{2:.2g}, and the same command run again did not. That is a race, or a rare draw from a generator with no "
             "seed. Seed `random` and NumPy too, and gate it again";
    case Topic::rows_pinned_at:
      return "the rows were pinned at {0}";
    case Topic::generations_pinned_at:
      return "the generations were pinned at {0}";

    // Logged numbers.
    case Topic::reference_number_nonfinite:
      return "the reference's `{0}` is {1} at step {2}, so there is nothing to compare with. Make the training finite "
             "on one device first";
    case Topic::few_digits:
      return "`{0}` is logged with so few digits that a difference of {1:%g} would pass. Log more of them";
    case Topic::unequal_counts:
      return "the reference logs `{0}` {1:#time} and the candidate {2:#time}, not always with a step, so {3:=not all "
             "values are compared|it is not compared}";
    case Topic::lacks_steps:
      return "the {0} lacks `{1}` at {2:#step} that the other run has, from step {3}";
    case Topic::does_not_learn:
      return "the reference does not learn: {0}{1:? and |} at every step, so that agreeing with it shows nothing. Look "
             "for frozen weights, a learning rate of 0, labels that are all ignored, or too few printed digits";
    case Topic::stands_at:
      return "`{0}` is {1:.6g}";
    case Topic::zero_norm:
      return "the reference's `grad_norm` is 0 at every step, so its loss may move only with its batches. If it does "
             "learn, and only logs no true norm, set the threshold of `grad_norm` to `off`";
    case Topic::stops_learning:
      return "the reference's `loss` stands still from step {0}, so later steps show little";
    case Topic::stray_reference:
      return "{0} strays from the other references, and widens their band from ±{1:%.2g} of the loss to ±{2:%.0f}. The "
             "candidate is inside both";
    case Topic::only_in_wider_band:
      return "{0} strays from the other references, and widens their band from ±{1:%.2g} of the loss to ±{2:%.0f}. The "
             "candidate is inside only the wider one: it leaves the other at step {3}. Take that reference out, or "
             "replace it";
    case Topic::wide_band:
      return "{0:,} differ so much that their band, up to ±{1:%.0f} of the loss, would pass a run {2:=with half the "
             "loss|that never learns}. Give references that are more alike, or smooth them";
    case Topic::one_sided_metrics:
      return "{0}, which only the {1} has";
    case Topic::only_one_side_has:
      return "only the {0} has {1}, which {2:=is|are} not compared";
    case Topic::unread_lines:
      return "the {0}'s log has `{1}`{2:? in line |} and later, which was not read. Describe such lines with `gradgate "
             "compare --pattern`, or `logs.pattern` in a scenario";
    case Topic::nan_not_compared:
      return "the {0}'s `{1}` is NaN or infinite{2:? in line |} of its log, where it is not compared{3:=|. Look at "
             "that value before you trust the rest}";
    case Topic::stray_nans:
      return "both logs have a NaN that is not compared: the reference's in line {0}, the candidate's in line {1}";
    case Topic::stray_nan:
      return "line {0} of the candidate's log has a NaN that is not compared. Look at that value before you trust the "
             "rest";
    case Topic::passed_over:
      return "seen and not compared: {0} ({1:=times, rates, memory, counts and settings|summaries, and parts of a step "
             "or an evaluation|their meaning or their step is not certain|over the limit of metrics|on lines that were "
             "not read})";

    // Excuses.
    case Topic::rate_a_step_apart:
      return "the learning rates are the same but one step apart, and the losses agree: releases of the Trainer differ "
             "in whether they log it before or after the scheduler's step";
    case Topic::own_metrics_differ:
      return "the runs differ in {0}. That fails nothing, since what is logged beside the training loss may be one "
             "rank's or one micro-batch's. To gate it, name it under `require`";
    case Topic::estimated_elsewhere:
      return "`{0}`, which is estimated on other batches in each run";
    case Topic::scores_within_round_off:
      return "the runs differ in {0}, but by no more than round-off can, where it changes the prediction for a row";
    case Topic::gradient_scale:
      return "the gradients' scale, which the script's own update makes up for";
    case Topic::backward_loss_differs:
      return "what the ranks call backward on does not average to the reference's loss, but the gradients agree";
    case Topic::loss_near_zero:
      return "the loss of step {0} is zero but for round-off";
    case Topic::one_ranks_loss:
      return "the logged loss differs from step {0} while the gradients agree: it is probably one rank's or one "
             "micro-batch's. Reduce it over the whole batch before logging it";
    case Topic::loss_a_little_off:
      return "the loss is a little beyond its threshold at step {0}, but the gradients agree";
    case Topic::rows_cut_or_padded:
      return "the rows seen at step {0} differ, but the gradients agree: the layout probably cuts or pads them";
    case Topic::evaluation_cut:
      return "{0}, as the evaluation was too long to run whole";
    case Topic::other_evaluation:
      return "`{0}`, as the runs evaluate on other rows";

    // What was due and not compared.
    case Topic::required_but_off:
      return "`{0}` is required, but its threshold is off. Choose one";
    case Topic::no_buffers:
      return "`buffers` is required, but the runs have no buffer or averaged model that moves and can be compared";
    case Topic::no_saved_weights:
      return "`saved` is required, but no saved weights were found in both runs. Name them under `subject.saved`";
    case Topic::only_zero_gradients:
      return "no gradient was compared: each step's are zero, or its update was skipped. Gate more steps";
    case Topic::not_recorded:
      return "`{0}` is required, but was not recorded in both runs. The probe sees a training that steps a PyTorch "
             "optimizer; gate any other through its log, with `probe: false`";
    case Topic::no_common_step:
      return "the runs have no step of `{0}` in common";
    case Topic::neither_logs:
      return "neither run logs `{0}`. Log it at every step, or name it under `logs.metrics`";
    case Topic::one_does_not_log:
      return "the {0} does not log `{1}`. Log it at every step, or name it under `logs.metrics`";
    case Topic::threshold_unused:
      return "`{0}` has a threshold, but the runs do not both have it";
    case Topic::nothing_compared:
      return "nothing was compared: the runs have no loss, gradient norm or tensor in common. Print lines such as "
             "`step 3 loss 1.23`, or name the log under `subject.logs`";
    case Topic::only_results:
      return "no step of the training was compared: the runs have results in common, but no loss, gradient norm or "
             "tensor. Print lines such as `step 3 loss 1.23`, or name the results that are enough under `require`";
    case Topic::stopped_early:
      return "`steps` is {0}, but both runs end at step {1}. Find what stops them, or lower `steps`";

    // What a pass left out.
    case Topic::gradient_direction:
      return "the gradients' direction, as only their norm was seen";
    case Topic::metric_off:
      return "`{0}`, which is off";
    case Topic::skipped_steps:
      return "{0:#step} that the loss scaler skipped";
    case Topic::higher_loss_scales:
      return "loss scales above {0}, at which the runs skip different steps";
    case Topic::steps_before:
      return "the steps before {0}";
    case Topic::steps_after:
      return "the steps after {0}";
    case Topic::epoch_end:
      return "the end of an epoch, which was not reached{0:?: when the gate cut the epoch short, |}";
    case Topic::initialisation:
      return "how the weights are initialised";
    case Topic::start_unknown:
      return "whether {0} may start otherwise than in the reference, whose run under another seed did not get so far";
    case Topic::start_only_alike:
      return "whether {0} should start with the reference's very values, as a generator of the script's own or a "
             "guessed split may explain the difference";
    case Topic::start_irregular:
      return "how {0} is drawn, as its scale changes with the seed in the reference too";
    case Topic::start_never_set:
      return "the start of {0}, which the reference leaves unset too";
    case Topic::start_moved_by_a_pass:
      return "the start of {0}, which a pass before the training had changed";
    case Topic::shards_drawn_on_cpu:
      return "whether shards repeat each other on GPUs too, as those of {0} do with the CPU's generator";
    case Topic::options_unplaced:
      return "the optimizer's options, as it holds copies of the weights in groups that differ";
    case Topic::unknown_optimizer:
      return "whether {0} does what {1} does, beyond the gated steps and the options that both have";
    case Topic::rates_ahead:
      return "the learning rate after step {0}, which could not be read ahead in both runs";
    case Topic::recomputed_masks:
      return "whether a recomputation repeats its first pass";
    case Topic::frozen_norms:
      return "{0} in training mode";
    case Topic::no_census:
      return "which samples an epoch holds, as {0:=no DataLoader with an end gives them|a resumed run is not counted}";
    case Topic::partly_read:
      return "what {0:=the evaluation's|an epoch's} samples hold, beyond {1}{2:? of |}{3:=| (all their indices were "
             "counted)}";
    case Topic::data_made_up:
      return "what {0:=the evaluation's|an epoch's} samples hold, as each run or rank makes up its own";
    case Topic::padded_step:
      return "the steps from {0} on, where the sampler evens the ranks' shares out";
    case Topic::coupled_value:
      return "the loss's value, and how micro-batches of other rows add up, as the loss is coupled";
    case Topic::generated_tokens:
      return "which tokens are generated";
    case Topic::before_the_call:
      return "what the loop computes from its rows and draws before it calls the model, weights for the loss too, as "
             "the reference's results took its place";
    case Topic::own_draws:
      return "the script's own random draws at {0}, which the gate made alike in both runs";
    case Topic::unfit_feature:
      return "the probe's feature `{0}`, as its patch of `{1}` does not fit these libraries";

    // Miniatures, leaks and weights that do not train.
    case Topic::miniature:
      return "the full size of `{0}`, which ran as a miniature{2:=| cut from its checkpoint} ({1:,})";
    case Topic::nothing_shrunk:
      return "a miniature was asked for, but no rank made a model smaller. Only those of Transformers, timm and "
             "Diffusers can be, and one that is small already stays as it is";
    case Topic::dead_miniature:
      return "the miniature is dead: {0} of its {1} trained tensors have a gradient of zero at every step, so their "
             "agreement proves nothing. Gate more steps, if layers start at zero and open one by one, or else the full "
             "size";
    case Topic::leaks_unchecked:
      return "whether a position sees its label, padding or another document, as {0:=the gate runs no backward pass "
             "of its own with|the gate did not find the labels' positions in the loss|the rows of a batch see each "
             "other|the "
             "gate's own backward pass raised}{1:? `|`}";
    case Topic::without_gradient:
      return "{0:#trainable weight} got no gradient in {1:#step}: {2}. If that is not meant, look for a `detach`, a "
             "result that was cached under `no_grad`, or a module that is never called";
    case Topic::without_optimizer:
      return "no optimizer holds {0:#trainable weight}: {1}. If that is not meant, look for a module that is added or "
             "replaced after the optimizer is made, or a group that leaves it out";

    // Resumes and saved weights.
    case Topic::start_without_group:
      return "`{0:=world_size|resume_world_size}` is {1}, but from step {2} the training ran in a group of {3}, of "
             "which {4} wrote a trace. Look at how the command starts its ranks";
    case Topic::resume_too_late:
      return "`resume_at` is {0}, but the training ends at step {1}, so no step follows the resume. Lower `resume_at`";
    case Topic::never_stopped:
      return "the training went on past step {0}, so it never resumed. Only the Python probe can end it there: pass "
             "{{resume_at}} to any other, for it to save and stop by itself";
    case Topic::no_checkpoint:
      return "the training wrote no checkpoint under {{out}} after step {0}, so there was none of that step to resume "
             "from. Make it save there, or set `resume_at` to a step at which it does";
    case Topic::resume_needs_key:
      return "an interruption at `resume_at`, which needs `subject.resume` here";
    case Topic::resumed:
      return "the candidate resumed after step {0}, with a world size of {1}";
    case Topic::failed_after_restart:
      return "it ran well up to step {0}, and failed after the gate had started it again";
    case Topic::random_state_lost:
      return "the checkpoint does not give back the state of torch's random generator, so dropout and other draws "
             "differ from those of a run that was never interrupted";
    case Topic::data_position:
      return "the place in the data after the resume, as the rows {0:=follow the layout|differ from run to run}";
    case Topic::fails_uninterrupted:
      return "this layout fails without the resume too, and that run is the one shown";
    case Topic::saved_not_read:
      return "`saved` was not read. The Python probe reads it as the last process of the training leaves";
    case Topic::saved_transformed:
      return "in neither run does `{0}` hold a trained weight as it is, so it cannot be checked. If the script merges "
             "or quantizes what it saves, name a file from before that under `saved`";
    case Topic::saved_unreadable:
      return "`{0}` cannot be read: {1}";
    case Topic::nothing_saved:
      return "neither run saved anything that matches `{0}`. {1:=Look at `saved`, and at where the script writes|The "
             "gate ended them at `subject.steps`, before their last lines: let the script stop by itself}";
    case Topic::saved_by_one:
      return "the saved `{0}`, which {1:=only the reference wrote|could not be read}";
    case Topic::saved_too_coarse:
      return "whether `{0}` is stale, as the weights moved by less than its type rounds";
    case Topic::saved_holds:
      return "`{0}` holds the weights of step {1}";
    case Topic::saved_other_key:
      return "`{0}` has the key `{1}` where the reference's has `{2}`, so one loader may not read both"
             "{3:=|. Save the model without its wrapper}";

    // Further looks.
    case Topic::look_needed_feature:
      return "a further look needed the probe's feature `{0}`, which is off since its patch of `{1}` does not fit: "
             "{2}. `gradgate doctor` shows what fits these libraries";
    case Topic::flipped_sign:
      return "a first run differed in `{0}` at step {1}, by {2:.2g}. {3:=Both sides agree from slightly changed "
             "weights|From slightly changed weights that error is gone|Both sides agree in lock-step}, so it was "
             "round-off, which probably flipped a sign there{4:=, unless the training has a race|}";
    case Topic::no_lock_step:
      return "there was no look in lock-step, so the thresholds are a free run's: {0}";
    case Topic::cannot_set_weights:
      return "it needs a probe or recorder that can set the weights";
    case Topic::failed_in_lock_step:
      return "the {0} failed in it";
    case Topic::out_of_step:
      return "the runs did not keep step";
    case Topic::twin_failed:
      return "its calibration failed";
    case Topic::lock_step_cut_short:
      return "lock-step covers {0} of {1:#step}, because {2:=the gate could not set the candidate's weights|the "
             "reference's weights are too large to keep for more. Raise `subject.record_limit`, or gate fewer steps}";
    case Topic::in_full_precision:
      return "so the gate also ran both sides without autocast and TF32. The metrics are from that look, which tests "
             "other code than you run";
    case Topic::error_of_low_precision:
      return "an error under {0:%.2g} that only {1} has";
    case Topic::study_failed:
      return "no cause was looked for, as the runs failed or did not repeat when that step was studied";

    // Phrases in a diagnosis.
    case Topic::some_ranks:
      return "{0:=it|rank |ranks }{1}";
    case Topic::ranks_entered:
      return "{0} {1:=never entered it|entered }{2}";
    case Topic::ranks_part:
      return "the ranks part at collective {0}: {1}";
    case Topic::condition:
      return "{0:=fails|cannot be judged} {1:=in this way|exactly} when {2}{3:=|, among the cells that have a verdict}";
    case Topic::buffer_kind:
      return "{0:=the buffer|the averaged weight}";
    case Topic::first_and_more:
      return "`{0}`{1:? and | more}";
    case Topic::outside_modules:
      return "the script, outside any module";
    case Topic::module_at:
      return "`{0}` ({1:?|, }{2}){3:=| or in the loss}";
    case Topic::value_range:
      return "from {0} to {1}";
    case Topic::value_list:
      return "{0:,} and {1}";

    // Baselines and controls.
    case Topic::baseline_has_more:
      return "the baseline has `{0}`, which this run lacks";
    case Topic::baseline_is_longer:
      return "`{0}` ends at step {1}, and in the baseline at step {2}";
    case Topic::wants_step:
      return "a first bad step of {0}";
    case Topic::wants_metric:
      return "`{0}` to go wrong first";
    case Topic::wants_ratio:
      return "a ratio of {0}";
  }
  return {};
}

}  // namespace gradgate
