#include "reports/wording.hpp"

namespace gradgate {

std::string_view wording_of(Clue clue) {
  switch (clue) {
    case Clue::stated:
      return "{reason}";
    case Clue::also_differs:
      return ". Apart from that, `{other}` differs from step {other_step}";
    case Clue::unknown_divergence:
      return "a real divergence that fits no known pattern: `{metric}`{of_tensors} is off by {error:.2g} {since}, "
             "where {allowed:.2g} is allowed";
    case Clue::race:
      return "the result does not repeat: one run of this cell differed from the reference in `{metric}`{of_tensors} "
             "at step {step}, by {error:.2g} where {allowed:.2g} is allowed, and the same command run again gave other "
             "values. Look for a race: a tensor that is read before [ranks:its collective or ]its copy has finished, "
             "or memory that was never set";
    case Clue::lost_after_backward:
      return ". The micro-batches' own gradients add up to a multiple of the reference's, so look at [split:how they "
             "are accumulated and reduced|what changes them after the backward pass]";
    case Clue::changed_from_baseline:
      return "it agrees with its reference, but not with the baseline: `{metric}` has changed by {percent:+.2g}% at "
             "step {step}";
    case Clue::no_longer_zero:
      return "it agrees with its reference, but not with the baseline: `{metric}` is no longer zero at step {step}";
    case Clue::keep_as_baseline:
      return ". The training has changed on one device too. If that is meant, keep this run with `gradgate baseline`";

    case Clue::replicas_start_apart:
      return "replicas differ before the first step, in {tensors}. Seed every rank alike, or broadcast the weights";
    case Clue::other_initial_weights:
      return "the runs start from different weights, in {tensors}, so nothing later can agree. Seed the model in the "
             "same way in both, or load one checkpoint made by `subject.setup`";
    case Clue::start_never_set:
      return "the candidate's own initial weights hold memory that nothing has set, or NaN, in {tensors}. Look for a "
             "`to_empty` or a `torch.empty` after which not every weight and buffer is initialised or loaded";
    case Clue::start_fixed:
      return "the candidate starts from other weights, in {tensors}. The reference's are the same under any seed, so "
             "they are loaded or constant. Look for a checkpoint whose keys do not match[ranks: or that only one rank "
             "reads], and for a weight or a buffer that is made anew after loading";
    case Clue::start_drawn_otherwise:
      return "the candidate draws its initial weights otherwise, in {tensors}: {part}`{name}` has the mean {mean:.2g} "
             "and the spread {spread:.3g}, and the reference's {due_mean:.2g} and {due_spread:.3g}. Look for an "
             "initialisation that this run skips, repeats or scales[ranks: by a shard's shape| otherwise]";
    case Clue::start_partly_fixed:
      return "the candidate starts from other weights, in {tensors}, which are much further from the reference's than "
             "another seed takes those. Look for a tensor that is partly loaded in the reference, such as a resized "
             "embedding, and wholly drawn here";
    case Clue::start_repeats:
      return "the candidate's initial weights repeat each other, in {tensors}: rank {second_rank}'s part of `{name}` "
             "begins with the same numbers as rank {first_rank}'s of `{twin}`, and in the reference they differ. Give "
             "each shard a seed of its own, or initialise the whole before it is split";
    case Clue::other_optimizer:
      return "the candidate updates {tensors} with {own}, and the reference with {due}";
    case Clue::other_option:
      return "the optimizer's `{option}` is {own:.7g} for {tensors}, and {due:.7g} in the reference. Look at how this "
             "run builds its optimizer and its groups, and at a framework's own configuration";
    case Clue::other_first_rate:
      return ". That is the rate of the first update, so a schedule may have set it";
    case Clue::other_weight_decay:
      return "only the {side} decouples the weight decay of {tensors} from the gradient, as AdamW does: the candidate "
             "has {own_optimizer}, and the reference {due_optimizer}";
    case Clue::on_a_later_rank:
      return ". That is on rank {rank}";
    case Clue::other_rate_taken:
      return "the learning rate differs for {tensors}: at step {step} it is {own:.6g}, and {due:.6g} in the reference";
    case Clue::schedule_ahead:
      return "the schedule of the learning rate differs for {tensors}: at {unit} {at:.0f} the rate is to be {own:.3g}, "
             "and {due:.3g} in the reference";
    case Clue::schedule_length:
      return ". Look at how its length is computed, and at how often the scheduler is stepped";
    case Clue::stray_scheduler:
      return ". The candidate's scheduler belongs to an optimizer that makes no update";
    case Clue::scheduler_idle:
      return "both runs have the same schedule of the learning rate, but the {side} did not step its scheduler in the "
             "gated steps, and the other run steps it at each";
    case Clue::recomputed_draws:
      return "under checkpointing, the {side} recomputes `{place}` with other random numbers than its first pass had, "
             "so the gradient is not that of the loss. Look for `preserve_rng_state=False`, or a checkpoint that does "
             "not restore the generator";
    case Clue::recomputed_values:
      return "under checkpointing, the {side} recomputes `{place}` with another result than its first pass had, so the "
             "gradient is not that of the loss. Look for a generator that the checkpoint does not restore, such as "
             "NumPy's or one of the script's own, and for state that a pass changes";
    case Clue::sees_label:
      return "in the {side}, position {position:.0f} sees its own label, the later token at position {seen:.0f}, so it "
             "can copy what it is to predict. Look for a causal mask that is missing or off by one, or a layer that "
             "mixes positions without it";
    case Clue::sees_own_token:
      return "in the {side}, the label of position {position:.0f} is the token that it is given, and so are the "
             "others, "
             "in a model that sees only earlier positions. Look for labels that are not shifted";
    case Clue::sees_padding:
      return "in the {side}, position {position:.0f} sees the padding at position {seen:.0f}, so what a row teaches "
             "depends on how it is padded. Look for an `attention_mask` that is not passed on, or a layer that ignores "
             "it";
    case Clue::sees_document:
      return "in the {side}, position {position:.0f} sees position {seen:.0f}, which is in an earlier document, as the "
             "positions restart between them. Look for a mask or a recurrent state that knows nothing of the borders";
    case Clue::leak_may_be_meant:
      return ". If that is meant, set `leaks` to `off` under `thresholds`";
    case Clue::draws_repeat:
      return "at step {step} the candidate draws the random numbers of its step {earlier:.0f} again, and so the same "
             "dropout masks, and the reference does not. Look for a seed that is set, or a generator's state that is "
             "put back, inside the loop";
    case Clue::other_precision:
      return "the candidate computes in {own}, and the reference in {due}. Look for an autocast or a cast that only "
             "one run has. If that is meant, set `precision: {coarser}`";
    case Clue::with_live_norms:
      return ". In this look `{norm}` ran in training mode, with the same rows behind its statistics in both runs";
    case Clue::left_in_eval_mode:
      return "the {side} trains in evaluation mode {since}, so its dropout and batch norm are off. Look for a "
             "model.eval() with no model.train() after it";
    case Clue::other_labels:
      return "in {epoch}, {wrong:.0f} of the {common:.0f} samples that were read in both runs have other labels than "
             "in the reference. Look [ranks:for inputs and labels that are sharded or shuffled apart, and for class "
             "numbers that each rank makes for itself|at where the labels are made, and for inputs and labels that are "
             "shuffled apart]";
    case Clue::other_lookups:
      return "what the loop looks up by its batch's position at {place} belongs to other rows: {wrong:.0f} of "
             "{common:.0f} samples get another value than in the reference. Look it up by the sample's index";
    case Clue::other_collation:
      return "from the same samples, rank {rank}'s collate ({place}) makes other values of {part} than the "
             "reference's does";
    case Clue::option_ignored:
      return "`{own}` trains just as `{due}` does, in all of {step} steps, so that setting is ignored. Look at whether "
             "it reaches the code that it is for";
    case Clue::ignored_under_pins:
      return ". The training does not repeat, so both had to be pinned: an effect on only its first weights, the order "
             "of its rows or its random draws could not show";
    case Clue::other_inputs:
      return "{epoch} holds other samples: {missed:.0f} of the {all:.0f} that were counted in the reference are "
             "missing, and {added:.0f} others come in. Look for a split, a filter or a normalisation that "
             "[ranks:follows the rank|differs]";
    case Clue::epoch_misses:
      return "{epoch} never reads {missed:.0f} of the {all:.0f} samples that were counted in the reference";
    case Clue::epoch_adds:
      return "{epoch} reads {added:.0f} samples that the reference never does. Look for a split, a filter or a "
             "normalisation that [ranks:follows the rank|differs]";
    case Clue::epoch_reads_twice:
      return "in {epoch}, {twice:.0f} of {all:.0f} samples that were counted are ones that it has read already, unlike "
             "in the reference";
    case Clue::epoch_length:
      return "{epoch} has {own:.0f} samples[ranks: over all ranks], and the reference's {due:.0f}";
    case Clue::no_replacement:
      return "the reference draws its samples with replacement, {twice:.0f} of {all:.0f} a second time, and the "
             "candidate reads each once. Look for a weighted sampler that [ranks:a distributed|another] one has "
             "replaced";
    case Clue::other_label_shares:
      return "one label makes up {own:.0f}% of {epoch}, and {due:.0f}% of the reference's. Look at whether the "
             "sampler's weights still belong to its indices";
    case Clue::shards_overlap:
      return ": the ranks' shares overlap. Shuffle with one seed on all ranks, and then divide the data once";
    case Clue::workers_overlap:
      return ". One rank repeats its own, so look at whether each of the loader's workers takes only its part of the "
             "stream, by `get_worker_info()`";
    case Clue::look_at_sampler:
      return ". The data set is the same, so look at the sampler, and at `drop_last`";
    case Clue::look_at_shards:
      return ". Look at which part of the data [ranks:each rank takes, and for data that is divided twice|is read]";
    case Clue::epoch_cut:
      return "the candidate starts its loader again after {read:.0f} of {batches:.0f} batches, and the reference does "
             "not, so its epochs leave rows out. Look at how the loop counts the batches of an epoch";
    case Clue::next_epoch_repeats:
      return "the candidate's second epoch opens with the same rows as its first, and the reference's does not";
    case Clue::next_epoch_in_eval_mode:
      return "the candidate begins its second epoch in evaluation mode, so its dropout and batch norm are off. Look "
             "for a model.eval() with no model.train() after it";
    case Clue::next_epoch_rate:
      return "rank {rank} begins its second epoch with a learning rate of {own:.4g}, and the reference with {due:.4g}. "
             "Look at how often[ranks:, and on which ranks,] the scheduler is stepped at an epoch's end";
    case Clue::plateau_apart:
      return "the ranks step their ReduceLROnPlateau with different values, {first:.6g} and {own:.6g}, so they will "
             "lower their learning rates at different times. Reduce that metric over the ranks first";
    case Clue::keeps_last_batch:
      return "the candidate trains on each epoch's short last batch, and the reference drops it. Look at whether this "
             "layout's loader gets `drop_last`";
    case Clue::untied:
      return "`{name}` is tied to `{first}` in the {side} only, so the other run trains them apart. Look for a "
             "`to_empty`, a load or a wrapper that replaces one of the two";
    case Clue::workers_draw_alike:
      return "the workers of the candidate's loader draw the same random numbers as each other, so their augmentations "
             "repeat, and the reference's do not. Seed the generator from `get_worker_info().seed`";
    case Clue::other_samples:
      return "the runs train on different samples {since}: of the reference's {rows} rows {missed} are missed and "
             "{repeated} repeated, and {foreign} others come in";
    case Clue::rows_not_pinned:
      return ". That hides whether the gradients are right. Give both runs the same global batches, or let the gate "
             "pin the rows of a Python training, which it does unless `pin` is off or `samples` is required";
    case Clue::rows_after_resume:
      return ". Look at the data position that the checkpoint saves and restores";
    case Clue::rows_part_later:
      return ". The steps before had the same rows: look at how the end of an epoch is padded or dropped, and at the "
             "next shuffle";
    case Clue::epoch_repeats:
      return "at step {step} the candidate trains on the rows of its step {earlier} again, and the reference does not. "
             "It repeats an earlier batch";
    case Clue::sampler_epoch:
      return ": look at whether [sampler:the sampler learns|the shuffle changes with] the epoch";
    case Clue::ranks_shuffle_apart:
      return "ranks {first_rank} and {second_rank} shuffle their `DistributedSampler` with different seeds, so their "
             "shares of the data overlap: in an epoch some rows are read twice and others never. Give the sampler the "
             "same seed and epoch on every rank";
    case Clue::ranks_share_rows:
      return "several ranks or micro-batches read the same rows {since}: only {distinct} of that step's "
             "{candidate_rows} rows are distinct. [ranks:Give the data loader a distributed sampler, or each rank a "
             "seed of its own|Look at how the loop moves on in its data]";
    case Clue::wrong_step_size:
      return "step {step} trains on {candidate_rows} rows, and the reference's on {rows}";
    case Clue::steps_each_micro_batch:
      return ", which is 1/accumulation of them: the optimizer steps on every micro-batch. Step it once the last "
             "micro-batch of a window is in";
    case Clue::size_follows_layout:
      return ", which is {factor} as many. Look at whether the script takes its batch size for [ranks:each rank or for "
             "all of them|a micro-batch or for a step]";
    case Clue::size_of_several_steps:
      return ", so it holds the rows of several steps. Look for an update that is skipped";
    case Clue::size_at_epoch_end:
      return ". Look at how the end of an epoch is padded or dropped";

    case Clue::no_gradient:
      return "no gradient reaches {tensors} {since}. Look for a detach, or for reentrant checkpointing of inputs that "
             "need no gradient";
    case Clue::loss_is_right:
      return "the loss of step {step} is right, but ";
    case Clue::gradients_scaled:
      return "every gradient is {times} {since}. Look at what is divided between the loss that is logged and the one "
             "given to backward[ranks:, and at sum or mean in the reduction]";
    case Clue::loss_and_gradients_scaled:
      return "the loss and every gradient are {times} {since}. Look for a division of the loss that is made twice or "
             "not at all[ranks:, such as a global token count followed by a mean over ranks]";
    case Clue::gradients_nearly_scaled:
      return "the gradients are about {factor_seen:.4g} × the reference {since}, and that factor leaves {percent:.2g}% "
             "of the difference unexplained. Look for a wrong division in the largest term of the loss, beside a "
             "smaller term that is divided in another way";
    case Clue::gradients_scaled_once:
      return "at step {step} every gradient is {times}";
    case Clue::loss_and_gradients_scaled_once:
      return "at step {step} the loss and every gradient are {times}";
    case Clue::gradients_off_once:
      return "at step {step} the gradients are {percent:.0f}% off";
    case Clue::no_later_step_differs:
      return ", and no later step differs";
    case Clue::next_step_is_nearer:
      return ", and at the next step only {next_percent:.2g}% off, which that one update may explain";
    case Clue::short_window:
      return ". Look at what is special there: a short last [micro_batches:accumulation window|batch] that is still "
             "divided by the full one, or an evaluation";
    case Clue::special_step:
      return ". Look at what is special there: an evaluation that clears them, a short [micro_batches:window|batch], "
             "or the end of an epoch";
    case Clue::some_gradients:
      return "at step {step}, only the gradient of {tensors} is wrong";
    case Clue::by_a_factor:
      return ": it is {times}";
    case Clue::its_replicas_differ:
      return ", and its replicas differ";
    case Clue::what_sets_it_apart:
      return ". Look at what sets it apart: [ranks:a missing reduction over ranks, tied or frozen rows, or its own "
             "sharding|tied or frozen rows, or a hook]";
    case Clue::agrees_in_lock_step:
      return ". No step differs beyond its threshold when the gate sets the weights before it, so look for a small "
             "error in the update that adds up, or a copy of the weights that an update does not reach";
    case Clue::gradients_after_resume:
      return "the gradients are wrong {since}. Look at what the checkpoint leaves out";
    case Clue::gradients_point_elsewhere:
      return "from the same weights, the gradients point elsewhere at step 1 (by {percent:.0f}%), as they do when "
             "tokens or rows weigh differently. Look at what the loss is divided by: a mean of micro-batch means, "
             "[ranks:each rank's own count, ]or labels that should be ignored";

    case Clue::with_same_rows:
      return "even with the same rows in every micro-batch of both runs, ";
    case Clue::in_the_step:
      return "at step {step}, ";
    case Clue::in_one_term:
      return "in one term of the loss at step {step}, ";
    case Clue::micro_batches_count_alike:
      return "micro-batches count {weight} each, but hold {shares} of the {unit}: a mean of means. Sum the loss, and "
             "divide it by the {unit} of the whole step[ranks:, over all ranks]";
    case Clue::ranks_count_alike:
      return "micro-batches count {weights}, but hold {shares} of the {unit}. Every rank counts alike: a mean of the "
             "ranks' means. Sum the number of {unit} over the ranks before dividing by it";
    case Clue::passes_count_alike:
      return "micro-batches count {weights}, but hold {shares} of the {unit}. Every round of the accumulation counts "
             "alike: a mean of means. Divide by the {unit} of the whole step";
    case Clue::micro_batches_dropped:
      return "the micro-batches weigh {factors} times what they do in the reference, so some do not count at all. Look "
             "for a zero_grad between them, or a gradient that is overwritten";
    case Clue::micro_batches_uneven:
      return "each micro-batch's gradient points the right way, but they weigh {factors} times what they do in the "
             "reference. Look at what each one's loss is divided by";
    case Clue::module_output:
      return "the forward pass of step {step} first differs in {module}, called at {line}: its output is off by {off}";
    case Clue::module_part_input:
      return "the forward pass of step {step} first differs in {module}: what it gives `{part}` at {line} is off by "
             "{off}";
    case Clue::module_part_argument:
      return "the forward pass of step {step} first differs in {module}: the argument `{argument}` that it gives "
             "`{part}` at {line} is off by {off}";
    case Clue::module_input_gradient:
      return "the forward pass of step {step} agrees, and the backward pass first differs in {module}, called at "
             "{line}: the gradient that it passes back is off by {off}";
    case Clue::module_part_gradient:
      return "the modules' outputs agree at step {step}, and the backward pass first differs in {module}: the gradient "
             "that reaches `{part}` is off by {off}. Look at what uses its result after {line}";
    case Clue::module_weight_gradient:
      return ". All that passes between the modules agrees, so it arises where the weights of {module} are used, or "
             "after the backward pass";
    case Clue::look_at_other_rows:
      return "[layouts:. Look for something there that depends on which rows share a batch, or on how they are split]"
             "[padding:, as their padding may]";
    case Clue::means_are_summed:
      return "the loss is divided wrongly: together the micro-batches weigh {factor} what they should. Besides, ";
    case Clue::line_values:
      return ". The values first differ at {source}";
    case Clue::line_gradient:
      return ". The first gradient to differ comes from {source}";
    case Clue::line_update:
      return ". After the backward pass, the values first differ at {source}";
    case Clue::line_left_out:
      return ". The reference computes a `{operation}` that this run lacks, which first shows at {source}";
    case Clue::line_changed:
      return ". The first difference seems to come from {source}, a line that the reference does not have";
    case Clue::line_cut:
      return ". Only this run cuts the gradient off at {source}";
    case Clue::line_given:
      return ". The first tensor to differ was made earlier or outside PyTorch, and is first seen at {source}";
    case Clue::line_factor:
      return ". The loss is scaled by that factor at {source}";
    case Clue::line_loss:
      return ". The loss that is given to backward is made at {source}";
    case Clue::line_optimizer:
      return ". The optimizer is made at {source}";
    case Clue::line_summed:
      return ". The ranks' gradients are added up at {source}";
    case Clue::line_option:
      return ". That option is named at {source}, a line that differs from the reference's";
    case Clue::line_cleared:
      return ". Only this run clears gradients between a backward pass and the update, at {source}";
    case Clue::line_kept:
      return ". Only this run still has the last step's gradients after {source}";
    case Clue::line_unsynced:
      return ". The last pass of a step goes without DDP's reduction at {source}";
    case Clue::line_scheduler:
      return ". Only this run steps a scheduler more than once for an update, at {source}";
    case Clue::line_number:
      return ". The first number to differ seems to be the {operation} that is set at {source}";
    case Clue::line_rate:
      return ". The learning rate, or its schedule, is set at {source}";
    case Clue::line_start:
      return ". `{first_tensor}` is set at {source}, by code that does not set it in the reference";
    case Clue::line_last_set:
      return ". `{first_tensor}` is last set at {source}";
    case Clue::line_unshared:
      return ". DDP is told not to broadcast them at {source}";
    case Clue::line_uncertain:
      return ", though the cause may lie on another line";
    case Clue::only_compiled:
      return "the runs differ at step {step} only when they are compiled: with torch.compile turned off, that "
             "difference is gone. Look at the compiled region that begins at {source}";
    case Clue::among_other_regions:
      return ", and at those that follow it";
    case Clue::look_for_training_factor:
      return ". With that ratio, look first for a training factor applied in evaluation";
    case Clue::coupled_loss:
      return "the loss depends on which rows share a micro-batch, as expert balancing and in-batch negatives do, so "
             "gradients differ by {off} at step {step}";
    case Clue::coupled_at_part:
      return ", first in the one that reaches `{part}` ({line})";
    case Clue::coupled_and_nothing_else:
      return ". With the same rows in every micro-batch the runs agree. If that dependence is meant, set `coupled: "
             "accept`";
    case Clue::coupled_but_unproven:
      return ". A bug could hide behind that, and the gate could not compare the runs with the same rows in every "
             "micro-batch. That needs rows that it can replace, for which `subject.batches` may help, and a loss that "
             "suits copies of a row or a smaller batch";
    case Clue::not_coupled:
      return "[layouts:. A loss that depends on its whole micro-batch does not explain it: given one micro-batch's "
             "rows, the reference has another gradient too]";
    case Clue::look_for_scaled_term:
      return ". Look for a term of the loss that is [layouts:multiplied by world_size, or not divided by "
             "accumulation|weighed otherwise]";
    case Clue::gather_loses_gradient:
      return ". The ranks enter {gather}, and no collective of that size carries a gradient back. If the loss uses the "
             "other ranks' rows, gather them with torch.distributed.nn.functional.all_gather";

    case Clue::all_frozen:
      return "the parameters are frozen: no update ever reaches them. Look for two layers that each skip optimizer "
             "steps, or an optimizer that holds other tensors than the model";
    case Clue::some_frozen:
      return "the candidate never updates {tensors}, which the reference trains. Look at whether the optimizer holds "
             "it after wrapping[ranks: or sharding], and whether it gets a gradient";
    case Clue::coarser_weights:
      return "the candidate keeps {tensors} in {type} where the reference has {reference_type}, so small updates are "
             "lost {since}. Keep master weights in fp32";
    case Clue::ranks_skip_apart:
      return "replicas differ from step {step}: {skipping} of {ranks} ranks skipped the update. Share the overflow "
             "flag between ranks";
    case Clue::replicas_differ:
      return "replicas differ {since}: ranks {first_rank} and {second_rank} hold different values of {tensors}";
    case Clue::used_unreduced:
      return "at step {step} the ranks' gradients of {tensors} have the reference's mean, but still differ from each "
             "other where they are clipped or used. Look for a reduction that is left out, as when the model is called "
             "past its DDP wrapper";
    case Clue::gradients_unreduced:
      return ". The ranks' gradients of {unreduced} differ too, so look for a reduction that is left out[no_sync:, as "
             "by no_sync on the last micro-batch]";
    case Clue::gradients_reduced:
      return ". The ranks' gradients of those are equal, so look for clipping or an update that runs on some ranks "
             "only";
    case Clue::norm_too_low:
      return "the gradients of step {step} are right, but their norm is {times}, and clipping uses it. Look for "
             "[ranks:shards or stages|gradients] that are left out of the sum";
    case Clue::norm_too_high:
      return "the gradients of step {step} are right, but their norm is {times}, and clipping uses it. Look for "
             "[ranks:replicated gradients that are counted on every rank|gradients that are counted twice]";
    case Clue::schedule_too_fast:
      return "the learning-rate schedule runs {factor} as fast as the reference's. Step the scheduler once an "
             "update[micro_batches:, not once a micro-batch][ranks:, and not once for each rank]";
    case Clue::rate_scaled:
      return "the learning rate is {times} {since}";
    case Clue::rate_differs:
      return "the learning rate differs {since}";
    case Clue::look_at_scheduler:
      return ". Look at how often the scheduler steps, at its length, and at [layouts:any scaling by the layout|its "
             "peak]";
    case Clue::wrong_update:
      return "the gradients of step {step} are right, but the update of {tensors} is wrong. Look at the optimizer: its "
             "[ranks:sharded state, the ends of its shards|state], its groups, and clipping";

    case Clue::gradients_are_right:
      return "the gradients are right, but ";
    case Clue::logged_loss_scaled:
      return "the logged loss is {times} {since}. Look at how it is [split:reduced over the parts of a step|scaled] "
             "before it is logged";
    case Clue::loss_and_norm_scaled:
      return "the loss and the gradient norm are {times} {since}. Look for a division of the loss that is made twice "
             "or not at all";
    case Clue::logged_norm_scaled:
      return "the gradient norm is {times} {since}. A log cannot tell whether the gradients or only their norm are "
             "wrong";
    case Clue::loss_scaled_in_log:
      return "the loss is {times} {since}. Its log cannot tell whether the gradients are scaled too";
    case Clue::other_steps:
      return "the runs take different steps: {reason}. Look for a run that stops early[micro_batches:, and for steps "
             "counted in micro-batches]";
    case Clue::training_is_right:
      return "the training is right, but ";
    case Clue::tokens_seen_scaled:
      return "`tokens_seen` is {times} {since}. Look at [layouts:whether it counts padding|what it counts][ranks:, and "
             "whether it is summed over the ranks once]";
    case Clue::eval_loss_scaled:
      return "the evaluation loss is {times} at step {step}. Look [layouts:for a mean of the batches' means, which "
             "follows the batch size|at which weights and rows are evaluated, and in which mode][ranks:, and for rows "
             "repeated to fill the last batch]";
    case Clue::own_metric_scaled:
      return "`{metric}` is {times} at step {step}. Look [layouts:for a mean of the batches' means, which follows the "
             "batch size|at how it is computed][ranks:, at how it is reduced over ranks, and for rows repeated to fill "
             "the last batch]";
    case Clue::drifts:
      return "`{metric}` agrees until step {last_good_step} and then drifts away gradually, as round-off does in a "
             "long run; a bug shows at once. Compare fewer steps, smooth them, or give several references as a band";

    case Clue::starts_anew:
      return "after the resume at step {resume_at} the training has its initial weights again, so it loaded no "
             "checkpoint. If it must be told to, give it the arguments under `subject.resume`";
    case Clue::older_checkpoint:
      return "after the resume at step {resume_at} the training has the weights of step {earlier}. Look at which "
             "checkpoint it picks, and at when the weights are copied for it";
    case Clue::weights_lost:
      return "the resume does not give back the weights of step {resume_at}, in {tensors}. Look at what the checkpoint "
             "holds, and at keys that loading passes over";
    case Clue::buffers_lost:
      return "the resume after step {resume_at} puts buffers or averaged weights back to their first values: "
             "{tensors}. Save and load them with the weights";
    case Clue::buffers_not_restored:
      return "the resume after step {resume_at} does not give back buffers or averaged weights: {tensors}. Save and "
             "load them with the weights";
    case Clue::optimizer_lost:
      return "the resume after step {resume_at} loses the optimizer's state: {optimizer} goes on without its moments. "
             "Save and load the optimizer with the weights";
    case Clue::count_lost:
      return "the resume after step {resume_at} changes the optimizer's state: {optimizer}'s step count is {count}, "
             "and was {kept_count}";
    case Clue::update_after_resume:
      return "after the resume, the gradients of step {step} are right, but the update of {tensors} is wrong. Look at "
             "the optimizer's state: how it is saved, and how it is matched to the weights[ranks: and their shards]";
    case Clue::loss_scale_lost:
      return "after the resume at step {resume_at}, the loss scale of step {step} is {scale:g} where the reference has "
             "{reference_scale:g}. Save and load the scaler's state";
    case Clue::schedule_starts_over:
      return ": the schedule starts over at the resume after step {resume_at}. Save and load the scheduler's state";
    case Clue::schedule_lost:
      return ", and agreed until the resume after step {resume_at}. Look at whether the checkpoint keeps the place in "
             "the schedule";
    case Clue::rows_of_other_step:
      return "after the resume at step {resume_at}, step {step} trains on the rows that are due at step {earlier}";
    case Clue::rows_shifted:
      return "after the resume at step {resume_at}, {missed} of the {rows} rows of step {step} are those of a step "
             "next to it";
    case Clue::rows_unlike:
      return "after the resume at step {resume_at}, step {step} misses {missed} of its {rows} rows";
    case Clue::place_lost:
      return ". The place in the data is lost: look at how many batches the checkpoint counts, and how many are "
             "skipped";
    case Clue::epoch_lost:
      return ". That is the same place in another epoch, so the epoch's order is lost: look at whether the "
             "[sampler:sampler|shuffle] learns the epoch again";
    case Clue::order_lost:
      return ". The epoch's order is lost: look at whether the [sampler:sampler|shuffle]'s seed, epoch and generator "
             "are restored";
    case Clue::size_after_resume:
      return ". That is after the resume at step {resume_at}: look at the batch size of the second start, and at where "
             "it takes up the epoch";
    case Clue::only_when_resumed:
      return ". The same layout passes when it is not interrupted, so the resume is the cause";
    case Clue::buffers_part:
      return "ranks {first_rank} and {second_rank} hold different values of the buffer `{first}` {since}, and nothing "
             "broadcasts it. Reduce it over the ranks when it is updated";
    case Clue::buffers_differ:
      return "{kind} `{first}` differs from the reference's {since}, by {percent:.3g}% of how far that has moved";
    case Clue::look_at_average:
      return ". Update the average once a step and after the optimizer, with [layouts:a decay that does not depend on "
             "the layout|the same decay]";
    case Clue::look_at_buffer:
      return ". Look at how often it is updated in a step[ranks:, and at how it is reduced over ranks]";
    case Clue::buffer_stands_still:
      return ". In the candidate it never moves: look at whether its update runs, and on which copy";
    case Clue::nothing_saved:
      return "the run saved nothing that matches `{file}`, and the reference did";
    case Clue::saved_unreadable:
      return "the saved `{file}` cannot be read, and the reference's can: {message}";
    case Clue::saved_lacks:
      return "the saved `{file}` lacks {tensors}. Look at what the state dict leaves out[ranks:, and at whether every "
             "rank's part is gathered]";
    case Clue::saved_empty:
      return "the saved `{file}` has empty placeholders for {tensors}. Gather sharded weights before saving them, as "
             "ZeRO-3 needs";
    case Clue::saved_in_part:
      return "the saved `{file}` has only a part of {tensors}: {saved_elements:.0f} of the {elements:.0f} elements of "
             "`{first}`, as when one rank saves its own shard. Gather the whole tensors first";
    case Clue::saved_other_values:
      return "the saved `{file}` has other values than were trained, in {tensors}. Look for a stale copy of the "
             "weights[ranks:, and for shards that are joined in the wrong order]";
    case Clue::saved_stale:
      return "the saved `{file}` is stale: it has the weights of step {earlier}, and the training ended at step "
             "{step}. Save after the last update, from the model that was trained";
    case Clue::saved_initial:
      return "the saved `{file}` is stale: it has the initial weights. Save the model that was trained, and not a copy "
             "from before it was wrapped";
    case Clue::reference_saves_alike:
      return ". The reference's file fails in the same way";

    case Clue::nonfinite_tensor:
      return "NaN or infinity first appears at step {step}, on rank {rank}, in the {part} of {tensors}, where the "
             "reference is finite";
    case Clue::nonfinite_number:
      return "NaN or infinity first appears at step {step}, in `{metric}`, where the reference is finite";
    case Clue::parted_before:
      return ". The runs had parted before, in `{other}` at step {other_step}";
    case Clue::zero_by_zero:
      return ". Look for 0/0 [ranks:on a rank or ]in a [micro_batches:micro-]batch that holds no labels";
    case Clue::reference_failed:
      return "the reference itself failed, so there is nothing to compare with: ";
    case Clue::check_arguments:
      return ". The script refused its arguments: compare the command with its own help";
    case Clue::check_environment:
      return ". Install what it imports, or activate the environment that has it, before you run the gate";
    case Clue::check_files:
      return ". A relative path starts at `subject.cwd`, or else at the scenario's folder; `subject.setup` can make "
             "the data first";
    case Clue::check_memory:
      return ". The reference takes the whole batch on one device: lower `global_batch`, or let it accumulate through "
             "`reference.params`";
    case Clue::run_it_alone:
      return ". Make the reference's command run by itself first; the report has it";
    case Clue::ranks_part_then:
      return "{disagreement}. Then ";
    case Clue::launcher_failed:
      return "the launcher failed";
    case Clue::rank_failed:
      return "rank {rank} failed";
    case Clue::before_the_others:
      return " first";
    case Clue::after_last_step:
      return ", after its last step";
    case Clue::in_step:
      return ", in step {step}";
    case Clue::with_ending:
      return " ({ending})";
    case Clue::with_error:
      return ": {message}";
    case Clue::with_last_words:
      return "; its last words: {message}";
    case Clue::lingers:
      return "the training finished its last step, but {who} had not left when the limit of {limit:g} s passed. Look "
             "at the teardown: a barrier, a thread or a child that does not end";
    case Clue::no_progress:
      return "no rank made progress for {limit:g} s";
    case Clue::timed_out:
      return "it was still running when `timeout` passed, after {limit:g} s";
    case Clue::overflow_not_shared:
      return ": {disagreement}. Only {skipping} of {ranks} ranks skipped update {skipped_step}: share the overflow "
             "flag between them";
    case Clue::other_collectives:
      return ": {disagreement}. Every rank must enter the same collectives in the same order";
    case Clue::ranks_held_up:
      return ": {disagreement}. Look at what keeps the others from that call";
    case Clue::look_at_stacks:
      return "[ranks:. The ranks agree on their collectives, so look at their stacks|. Look at its stack]";
    case Clue::raise_timeout:
      return ". If it is only slow, raise `timeout`";
  }
  return {};
}

}  // namespace gradgate
