version: 1
name: found
subject:
  command: python trainers.py train {case} {accumulation}
  env: {HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1"}
params: {accumulation: 4}
grid:
  case: [classifier, balancing_loss, dpo_with_sft, grpo, grpo_entropy_bonus, grpo_entropy_quantile]
expect:
  - {when: {case: classifier}, verdict: mismatch, metric: gradients, ratio: 4, why: the head drops the count of labels}
  - {when: {case: balancing_loss}, verdict: mismatch, why: the balancing loss is never divided by the accumulation}
  - {when: {case: dpo_with_sft}, verdict: mismatch, why: its SFT term is a mean of each micro-batch's token mean}
  - {when: {case: grpo_entropy_bonus}, verdict: mismatch, why: the bonus is a mean of each micro-batch's token mean}
  - when: {case: grpo_entropy_quantile}
    verdict: [mismatch, inconclusive]
    why: the quantile is taken in each micro-batch, so the loss is coupled
