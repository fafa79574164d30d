"""Every name of another library that the probe replaces or wraps, by the feature that it serves.

Later patches wrap earlier ones, and listeners hear each event in this order. So devices come first, and the others
watch what the training really calls; and steering comes before watching.
"""

from __future__ import annotations

from typing import NamedTuple


class Feature(NamedTuple):
    name: str  # Rows with one name are on or off together.
    module: str  # It has the handlers and the listeners.
    listeners: str = ""
    after: str = "torch"  # The import that it waits for.
    required: bool | str = False  # Or a class: it is required in a training that has an instance.
    needs: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()  # It is only for runs on these.
    on_demand: bool = False


class Patch(NamedTuple):
    targets: str  # `MODULE…:NAME…`. With none, the handler is called once, with no argument.
    handler: str = ""  # With none, the feature only calls these private names.
    since: str = ""  # Releases of PyTorch.
    before: str = ""
    if_present: bool = False  # What a release lacks, no script calls.


# The newest release of each that the tests have run under.
TESTED = {"torch": "2.16", "transformers": "5.27", "accelerate": "1.16", "deepspeed": "0.20", "lightning": "2.6"}
CAPABILITIES = ("pins", "study", "lock_step", "full_precision", "resume", "loss_scale", "follow")
TESTED |= {"megatron-core": "0.21", "bitsandbytes": "0.50", "torchtitan": "0.3", "torch-xla": "2.9"}

_SHARED = ("own-gpus", "shared-nccl", "shared-gloo")
_ON_GLOO = ("cpu", "shared-gloo")
_GPU, _KINDS = "torch.cuda torch.xpu torch.accelerator:", "torch.cuda torch.xpu:"
_DIST = "torch.distributed:"
_FSDP, _OLD_FSDP2 = "torch.distributed.fsdp", "torch.distributed._composable.fsdp"
_PIPES, _MEGATRON = "torch.distributed.pipelining", "megatron.core.optimizer"
_FLEX, _SCHEDULES = "torch.nn.attention.flex_attention", "megatron.core.pipeline_parallel.schedules"
_STAGE, _LOADER = f"{_PIPES}.stage:_PipelineStageBase", "torch.utils.data.dataloader:_BaseDataLoaderIter"
_TRIALS = f"{_PIPES}:PipelineStage._forward_metadata_inference PipelineStage._backward_metadata_inference"
_OLD_TRIALS = f"{_TRIALS} PipelineStage._shape_inference"
_MEGATRON_CORE = Feature("megatron", "_adapters.megatron", "", "megatron.core", "megatron.core.ModelParallelConfig")
_FACTORIES = """
    arange as_tensor asarray bartlett_window blackman_window empty empty_like empty_permuted empty_strided eye from_file
    full full_like hamming_window hann_window kaiser_window linspace logspace normal ones ones_like rand rand_like
    randint randint_like randn randn_like randperm range scalar_tensor sparse_bsc_tensor sparse_bsr_tensor
    sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor tensor tril_indices triu_indices
    zeros zeros_like fft.fftfreq fft.rfftfreq Tensor.new Tensor.new_empty Tensor.new_empty_strided Tensor.new_full
    Tensor.new_ones Tensor.new_tensor Tensor.new_zeros"""
_TYPES = "BFloat16 Bool Byte Char Double Float Half Int Long Short ".replace(" ", "Tensor ")
_MEMORY_ACTIONS = """
    empty_cache empty_host_cache ipc_collect reset_accumulated_memory_stats reset_max_memory_allocated
    reset_max_memory_cached reset_peak_memory_stats set_per_process_memory_fraction memory._record_memory_history
    memory._dump_snapshot memory._set_allocator_settings"""
_MEMORY_AMOUNTS = """
    clock_rate device_memory_used max_memory_allocated max_memory_cached max_memory_reserved memory_allocated
    memory_cached memory_reserved memory_usage power_draw temperature utilization"""
_COLLECTIVES = """
    all_gather all_gather_into_tensor all_gather_single all_reduce all_to_all all_to_all_single broadcast gather irecv
    isend recv reduce reduce_scatter reduce_scatter_single reduce_scatter_tensor scatter send"""
_DROPOUTS = """
    dropout dropout_ feature_dropout feature_dropout_ alpha_dropout alpha_dropout_ feature_alpha_dropout
    feature_alpha_dropout_"""

_SCHEDULERS = "LRScheduler.__init__ SequentialLR.__init__ ChainedScheduler.__init__ ReduceLROnPlateau.__init__"
_DRAWS = """
    rand randn randint randperm normal bernoulli multinomial rand_like randn_like randint_like Tensor.normal_
    Tensor.uniform_ Tensor.bernoulli_ Tensor.random_ Tensor.exponential_ Tensor.log_normal_ Tensor.cauchy_"""


def _on_cpu(name: str, module: str, after: str = "torch", *, required: bool = False, later: bool = False) -> Feature:
    return Feature(name, f"_devices.on_cpu.{module}", "", after, required, devices=("cpu",), on_demand=later)


def _small(library: str, after: str) -> Feature:
    return Feature(f"{library}_miniature", f"_miniature.{library}", after=after, on_demand=True)


def _any(targets: str, handler: str) -> Patch:
    return Patch(targets, handler, if_present=True)


TABLE: dict[Feature, list[Patch]] = {
    _on_cpu("cuda_inventory", "inventory", required=True): [
        _any(_GPU + "is_available device_count current_accelerator", "answered"),
        Patch("torch:backends.cuda.is_built _utils._get_available_device_type", "answered"),
        _any(_DIST + "is_nccl_available is_xccl_available", "answered"),
        _any(_KINDS + "is_bf16_supported is_tf32_supported can_device_access_peer", "yes"),
        _any(_KINDS + "get_device_name get_device_capability get_device_properties nccl.version", "described"),
        Patch("", "claim_a_version"),
    ],
    _on_cpu("cuda_devices", "devices", required=True): [
        Patch("", "hide_gpus"),
        _any(_GPU + "set_device set_device_index set_device_idx", "choose"),
        _any(_GPU + "current_device current_device_index current_device_idx", "current"),
        _any(_GPU + "device device_of device_index", "scope"),
        Patch("torch.utils._device:DeviceContext.__init__", "default_device"),
        Patch("torch:device Generator", "made_on_cpu"),
    ],
    _on_cpu("cuda_tensors", "tensors", required=True): [
        Patch("", "set_up"),
        _any("torch:" + _FACTORIES, "factory"),
        Patch("torch:Tensor.to nn.Module.to", "to"),
        Patch("torch:from_numpy", "from_numpy"),
        Patch("torch:Tensor.cuda Tensor.xpu Tensor.cpu Tensor.pin_memory Tensor.type Tensor.type_as", "method"),
        Patch("", "let_lazy_weights_move"),
        Patch("torch:Tensor.is_cuda Tensor.is_xpu", "is_cuda"),
        Patch("torch.cuda:" + _TYPES, "cpu_class"),
        Patch("torch:set_default_tensor_type", "default_type"),
    ],
    _on_cpu("cuda_places", "places"): [
        Patch("", "follow"),
        Patch("torch.nn:Module.__call__", "on_forward"),
        Patch(f"{_LOADER}.__next__", "loading"),
    ],
    _on_cpu("cuda_places", "places", "torch._dynamo"): [
        Patch("torch._dynamo.eval_frame:_TorchDynamoContext.__call__", "unseen_by_compiler"),
    ],
    _on_cpu("cuda_memory", "replace"): [_any(_GPU + _MEMORY_ACTIONS, "nothing"), _any(_GPU + _MEMORY_AMOUNTS, "zero")],
    _on_cpu("cuda_memory", "inventory"): [
        _any(_GPU + "mem_get_info get_memory_info memory_stats memory_summary memory_snapshot", "described"),
    ],
    _on_cpu("cuda_streams", "replace"): [
        _any(_GPU + "init synchronize set_stream set_sync_debug_mode profiler.start profiler.stop", "nothing"),
        Patch("torch.cuda.nvtx:range_push range_pop range_start range_end mark", "zero"),
        Patch("torch.cuda:is_current_stream_capturing", "no"),
        Patch("torch:Tensor.record_stream", "left_out"),
    ],
    _on_cpu("cuda_streams", "streams"): [
        _any(_GPU + "current_stream default_stream", "only_stream"),
        Patch(_KINDS + "Stream Event", "cpu_class"),
        Patch(_KINDS + "stream", "no_scope"),
    ],
    _on_cpu("cuda_random", "rng"): [
        Patch(_KINDS + "manual_seed manual_seed_all seed seed_all initial_seed", "of_generator"),
        Patch(_KINDS + "get_rng_state get_rng_state_all set_rng_state set_rng_state_all", "of_generator"),
        Patch(_KINDS + "default_generators", "generators"),
        Patch("torch.cuda:_lazy_call", "at_once"),
    ],
    _on_cpu("cuda_random", "rng", later=True): [Patch("torch.nn:Module.__call__", "with_gpus_generator")],
    _on_cpu("cuda_precision", "precision"): [
        Patch("torch:autocast.__init__", "autocast"),
        Patch("torch.amp:GradScaler.__init__", "scaler"),
        Patch("torch.amp:custom_fwd custom_bwd", "custom"),
        _any("torch:is_autocast_enabled get_autocast_dtype get_autocast_gpu_dtype", "answered"),
    ],
    _on_cpu("cuda_kernels", "kernels"): [
        Patch("torch.optim:Optimizer.add_param_group", "uncaptured"),
        Patch("torch._C:_set_sdp_use_math", "plain_attention"),
        Patch("torch:compile", "without_inductor"),
        Patch("torch.cuda:make_graphed_callables", "ungraphed"),
    ],
    Feature("gloo_for_nccl", "_devices.on_cpu.process_groups", required=True, devices=_ON_GLOO): [
        Patch(_DIST + "init_process_group", "first_group"),
        Patch(_DIST + "new_group", "later_group"),
        Patch(_DIST + "barrier", "without_device_ids"),
        Patch(_DIST + "_coalescing_manager", "without_device"),
        _any(_DIST + "all_gather_into_tensor all_gather_single", "stacked_gather"),
        _any(_DIST + "reduce_scatter_tensor reduce_scatter_single", "stacked_scatter"),
        Patch(_DIST + "all_gather", "gather_any_sizes"),
        Patch(_DIST + "scatter", "scatter_any_strides"),
        Patch("", "supply_options"),
    ],
    Feature("as_nccl", "_devices.on_cpu.nccl", devices=_ON_GLOO): [
        Patch(_DIST + "init_process_group new_group", "remembering"),
        Patch(_DIST + "get_backend", "as_asked"),
        Patch(_DIST + "all_to_all", "exchange_any_sizes"),
        _any(_DIST + _COLLECTIVES, "collective"),
        Patch(_DIST + "batch_isend_irecv", "batched"),
        Patch("torch.nn.parallel:DistributedDataParallel.__init__", "on_its_own_gpu"),
    ],
    _on_cpu("cuda_wrappers", "process_groups"): [
        Patch(_DIST + "all_to_all_single", "sizes_as_lists"),
        Patch("torch.nn.parallel:DistributedDataParallel.__init__", "without_device_ids"),
        Patch("torch.distributed.device_mesh:DeviceMesh.__init__", "mesh_on_cpu"),
    ],
    _on_cpu("cuda_sync_batch_norm", "sync_batch_norm"): [Patch("torch.nn:SyncBatchNorm.forward", "over_gloo")],
    _on_cpu("cuda_sync_batch_norm", "replace"): [
        Patch("torch.nn.parallel:DistributedDataParallel._passing_sync_batchnorm_handle", "left_out"),
    ],
    _on_cpu("cuda_fsdp", "fsdp", _FSDP): [
        Patch(f"{_FSDP}:FullyShardedDataParallel.__init__", "on_the_cpu"),
        Patch(f"{_FSDP}:FSDPModule.set_gradient_divide_factor", "dividing_apart", since="2.8"),
    ],
    _on_cpu("cuda_fsdp", "fsdp", _OLD_FSDP2): [
        Patch(f"{_OLD_FSDP2}._fsdp_param_group:FSDPCommContext.lazy_init", "with_streams", before="2.6"),
    ],
    _on_cpu("cuda_flex_attention", "flex_attention", _FLEX): [Patch(f"{_FLEX}:flex_attention", "unfused")],
    _on_cpu("torchtitan", "torchtitan", "torchtitan.trainer"): [
        Patch("", "supply_set_timeout"),
        Patch(f"{_PIPES}.schedules:PipelineScheduleSingle.step PipelineScheduleMulti.step", "taking_micro_batches"),
    ],
    Feature("gpu_count", "_devices.count", devices=_SHARED): [_any(_GPU + "device_count", "passing_guards")],
    Feature("cuda_graphs", "_devices.on_cpu.kernels", devices=("auto", *_SHARED)): [
        Patch("torch.cuda:make_graphed_callables", "ungraphed"),
    ],
    Feature("gpu_questions", "_devices.needs", devices=("auto", "cuda", *_SHARED)): [
        _any(_GPU + "is_available device_count", "noting_answers"),
    ],
    Feature("child_processes", "_session", after="multiprocessing.process", required=True): [
        Patch("multiprocessing.process:BaseProcess.run", "finishing"),
    ],
    Feature("own_port", "_steering.rendezvous"): [Patch(_DIST + "init_process_group", "on_init_group")],
    Feature("placing", "_steering.placing", "PlaceWeights", required=True): [],
    Feature("pins", "_steering.pins", "weights.PinWeights", needs=("loaders", "noise", "draws")): [
        Patch("torch.nn:Module.to_empty", "start.on_to_empty"),
    ],
    Feature("reseed", "_steering.pins.reseed", "Reseed", on_demand=True): [
        Patch("torch:" + _DRAWS, "drawn_twice"),
        Patch("random:seed", "next_seed"),
    ],
    Feature("reseed", "_steering.pins.reseed", after="numpy.random", on_demand=True): [
        Patch("numpy.random:seed", "next_seed"),
        Patch("numpy.random:default_rng", "on_own_generator"),
    ],
    Feature("nudge", "_steering", "nudge.Nudge shake.Shake"): [],
    Feature("full_precision", "_steering.full_precision", "FullPrecision", on_demand=True): [
        Patch("torch:autocast.__enter__", "on_autocast"),
    ],
    Feature("pins", "_steering.pins", "rollouts.PinRollouts rows.PinRows noise.PinNoise"): [
        Patch("torch.optim:Optimizer.__init__", "rows.on_new_optimizer"),
        Patch("torch._C:_len_torch_dispatch_stack _pop_torch_dispatch_stack _push_on_torch_dispatch_stack"),
        Patch("torch._C:_get_dispatch_mode _TorchDispatchModeKey.FAKE"),
    ],
    Feature("pinned_places", "_devices.on_cpu.places", "PinnedBatches"): [],
    Feature("rollouts", "_steering.pins.rollouts", on_demand=True): [Patch("torch:multinomial", "on_draw")],
    Feature("rollouts", "_steering.pins.rollouts", after="transformers.generation.utils"): [
        Patch("transformers.generation.utils:GenerationMixin.generate", "on_generate"),
    ],
    Feature("noise", "_probe.noise", "Noise"): [
        Patch("torch._VF:" + _DROPOUTS, "on_dropout"),
        Patch("torch.nn.utils.spectral_norm:SpectralNorm.__init__", "on_new_part"),
        Patch("torch.nn.utils.parametrizations:_SpectralNorm.__init__", "on_new_part"),
        Patch("torch.nn.modules.batchnorm:_BatchNorm.__init__", "on_new_part"),
    ],
    Feature("recomputation", "_probe.recomputation", "Recomputation"): [],
    Feature("recomputation", "_probe.recomputation", after="torch.utils.checkpoint"): [
        Patch("torch.utils.checkpoint:_checkpoint_without_reentrant_generator", "on_checkpoint"),
        Patch("torch.utils.checkpoint:CheckpointFunction.forward", "on_reentrant_checkpoint"),
    ],
    Feature("recomputed_modules", "_probe.recomputation", on_demand=True): [
        Patch("torch.nn:Module.__call__", "watching_modules"),
    ],
    Feature("leaks", "_probe.leaks", "Leaks"): [
        Patch("torch.autograd.graph:saved_tensors_hooks.__enter__", "on_saved_tensor_hooks"),
        Patch("torch:Tensor.register_hook", "on_hook"),
    ],
    Feature("leaks", "_probe.leaks", after="torch.utils.checkpoint"): [
        _any("torch.utils.checkpoint:_CachingTorchDispatchMode.__init__", "on_selective_checkpoint"),
    ],
    Feature("untrained", "_probe.untrained", "Untrained"): [],
    Feature("options", "_probe", "options.Options"): [
        Patch("torch.optim.lr_scheduler:" + _SCHEDULERS, "schedules.on_new_scheduler"),
        Patch("torch.optim.lr_scheduler:ReduceLROnPlateau.step", "schedules.on_plateau"),
        Patch("torch.optim:Optimizer.__init__", "options.on_new_optimizer"),
    ],
    Feature("draws", "_probe", "draws.Draws repeats.RepeatedDraws"): [],
    Feature("draws", "_probe.generators", after="numpy.random"): [
        Patch("numpy.random:default_rng", "on_new_generator")
    ],
    Feature("loaders", "_probe.loaders", "Epochs"): [
        Patch(f"{_LOADER}.__next__", "announcing"),
        Patch(f"{_LOADER}._next_index", "on_next_index"),
        Patch(f"{_LOADER}.__init__ _BaseDataLoaderIter._reset", "on_start"),
    ],
    Feature("census", "_probe.census", "Census", needs=("loaders",)): [],
    Feature("epoch_end", "_steering.epoch_end", "EpochEnd", needs=("loaders",)): [],
    Feature("warm_up", "_steering.warm_up", "WarmUp", needs=("loaders",)): [
        Patch("torch.optim:Optimizer.state_dict", "on_snapshot"),
        Patch("torch.optim:Optimizer.load_state_dict", "on_restore"),
    ],
    Feature("shuffles", "_probe.loaders"): [Patch("torch.utils.data:DistributedSampler.__iter__", "on_shuffle")],
    Feature("steps", "_probe", "precision.Precision samples.Samples hand_clips.HandClips", required=True): [],
    Feature("buffers", "_probe.buffers", "Buffers"): [Patch("torch.nn:Module.__setstate__", "on_copy")],
    Feature("resume", "_probe", "optimizer_state.OptimizerState checkpoints.Checkpoints"): [
        Patch("torch.optim:Optimizer.load_state_dict", "optimizer_state.on_load"),
    ],
    Feature("async_saves", "_probe.checkpoints", after="torch.distributed.checkpoint"): [
        Patch("torch.distributed.checkpoint:async_save", "on_async_save"),
    ],
    Feature("study", "_steering.study", "Study"): [],
    Feature("follow", "_steering.follow", "Follow StopAtStart"): [
        Patch("torch._C:_autograd._get_sequence_nr _current_autograd_node DisableTorchFunction"),
        Patch("torch.optim.lr_scheduler:" + _SCHEDULERS, "on_new_scheduler"),
    ],
    Feature("habits", "_probe.habits", "Compiled"): [
        Patch("torch.nn.parallel:DistributedDataParallel.no_sync", "on_no_sync"),
    ],
    Feature("slips", "_probe.slips", "Slips"): [
        Patch("torch.nn.parallel:DistributedDataParallel.__init__", "on_new_wrapper"),
        Patch("torch.nn.parallel:DistributedDataParallel.__setattr__", "on_set"),
        Patch("torch:optim.Optimizer.zero_grad nn.Module.zero_grad", "on_zero_grad"),
        Patch("torch.optim.lr_scheduler:LRScheduler.step", "on_scheduler_step"),
        Patch("torch.distributed:all_reduce", "on_all_reduce"),
    ],
    Feature("lock_step", "_steering.lock_step", "Outputs LockStep"): [],  # Last: the others see a step's own weights.
    Feature("steps", "_adapters.pytorch", required=True): [
        Patch("torch.nn:Module.__call__", "on_forward"),
        Patch("torch.autograd:backward", "on_backward"),
        Patch("torch.optim:Optimizer.__init__", "on_new_optimizer"),
        Patch("torch.optim:Optimizer.profile_hook_step", "watching_steps"),
        Patch("torch._C:_current_graph_task_id _get_tracing_state _are_functorch_transforms_active"),
        Patch("torch._C:_len_torch_function_stack _pop_torch_function_stack _push_on_torch_function_stack"),
    ],
    Feature("clipping", "_adapters.pytorch"): [
        Patch("torch.nn.utils:clip_grad_norm_", "on_clip_by_norm"),
        Patch("torch.nn.utils:clip_grad_value_", "on_clip_by_value"),
        Patch("torch.nn.utils:clip_grads_with_norm_", "on_clip_with_norm", since="2.6"),
    ],
    Feature("loss_scale", "_adapters.pytorch"): [
        Patch("torch.amp:GradScaler.__init__", "on_new_scaler"),
        Patch("torch.amp:GradScaler.scale", "on_scale"),
        Patch("torch.amp:GradScaler.unscale_", "on_unscale"),
        Patch("torch.amp:GradScaler._maybe_opt_step", "on_scaled_step"),
    ],
    Feature("collectives", "_probe.collectives"): [
        Patch(_DIST + "init_process_group", "on_init_group"),
        Patch(_DIST + "destroy_process_group", "on_destroy_group"),
        Patch("torch:distributed.ProcessGroup.unbox _C._DispatchOperatorHandle.redispatch_boxed"),
    ],
    Feature("compile", "_adapters.dynamo", after="torch._dynamo"): [Patch("", "skip_own_code")],
    Feature("fsdp1", "_adapters.fsdp1", after=_FSDP, required=f"{_FSDP}.FullyShardedDataParallel"): [
        Patch(f"{_FSDP}:FullyShardedDataParallel.__init__", "on_new_model"),
        Patch(f"{_FSDP}:FullyShardedDataParallel.clip_grad_norm_", "on_clip"),
    ],
    Feature("fsdp2", "_adapters.fsdp2", after=_FSDP, required=f"{_FSDP}.FSDPModule"): [
        Patch(f"{_FSDP}._fully_shard._fsdp_param:FSDPParam.__init__", "on_new_parameter", since="2.6"),
    ],
    Feature("fsdp2", "_adapters.fsdp2", after=_OLD_FSDP2, required=f"{_OLD_FSDP2}.FSDPModule"): [
        Patch(f"{_OLD_FSDP2}._fsdp_param:FSDPParam.__init__", "on_new_parameter", before="2.6"),
    ],
    Feature("pipelining", "_adapters.pipelining", after=_PIPES, required=f"{_PIPES}.stage._PipelineStageBase"): [
        Patch(f"{_STAGE}.__init__", "on_new_stage"),
        Patch(f"{_STAGE}.backward_one_chunk", "on_backward"),
        Patch(f"{_STAGE}.backward_weight_one_chunk", "unseen_backward"),
        Patch(f"{_STAGE}.scale_grads", "on_scale_gradients", since="2.7"),
        # In a trial pass, a loss may call `backward` itself, chunk by chunk.
        *(Patch(_TRIALS, each, since="2.13") for each in ("unseen_forward", "unseen_backward")),
        *(Patch(_OLD_TRIALS, each, before="2.13", if_present=True) for each in ("unseen_forward", "unseen_backward")),
    ],
    Feature("miniature", "_miniature.listener", "Miniatures"): [],
    _small("transformers", "transformers.configuration_utils"): [
        Patch("transformers.configuration_utils:PretrainedConfig.from_dict", "reading"),
    ],
    _small("transformers", "transformers.modeling_utils"): [
        Patch("transformers.modeling_utils:PreTrainedModel.__init__", "building"),
        Patch("transformers.modeling_utils:PreTrainedModel.from_pretrained", "loading"),
    ],
    _small("diffusers", "diffusers.models.modeling_utils"): [
        Patch("diffusers.models.modeling_utils:ModelMixin.__init_subclass__", "building"),
        Patch("diffusers.models.modeling_utils:ModelMixin.from_pretrained", "loading"),
    ],
    _small("timm", "timm.models"): [
        Patch("timm.models:build_model_with_cfg", "building"),
        Patch("timm.models:load_pretrained", "loading"),
    ],
    Feature("trainer_results", "_adapters.transformers", after="transformers.trainer"): [
        Patch("transformers.trainer:Trainer.evaluate Trainer.predict", "on_evaluation"),
    ],
    Feature("accelerate", "_adapters.accelerate", after="accelerate", required="accelerate.Accelerator"): [
        Patch("accelerate.state:AcceleratorState.__init__", "on_new_state"),
        Patch("accelerate.scheduler:AcceleratedScheduler.__init__", "on_new_scheduler"),
        Patch("accelerate.data_loader:DataLoaderShard.__iter__ DataLoaderDispatcher.__iter__", "announcing"),
    ],
    **{
        Feature("lightning", "_adapters.lightning", after=package, required=f"{package}.Trainer"): [
            Patch(f"{package}.strategies:Strategy.training_step", "on_training_step"),
        ]
        for package in ("lightning.pytorch", "pytorch_lightning")
    },
    Feature("deepspeed", "_adapters.deepspeed", after="deepspeed", required="deepspeed.DeepSpeedEngine"): [
        Patch("deepspeed:DeepSpeedEngine.__init__", "on_new_engine"),
        Patch("deepspeed:DeepSpeedEngine.backward", "on_backward"),
        Patch("deepspeed:DeepSpeedEngine._take_model_step", "on_update"),
    ],
    _MEGATRON_CORE: [Patch("", "set_up")],
    _MEGATRON_CORE._replace(after=_MEGATRON): [
        Patch(f"{_MEGATRON}:Float16OptimizerWithFloat16Params.__init__ FP32Optimizer.__init__", "on_new_optimizer"),
        Patch(f"{_MEGATRON}:DistributedOptimizer.__init__", "on_new_optimizer"),
        Patch(f"{_MEGATRON}:optimizer.MixedPrecisionOptimizer.step FP32Optimizer.step", "on_step"),
        Patch(f"{_MEGATRON}:ChainedOptimizer.step", "on_step"),
        Patch(f"{_MEGATRON}:MegatronOptimizer.scale_loss", "on_scale_loss"),
    ],
    _MEGATRON_CORE._replace(after=_SCHEDULES): [
        Patch(f"{_SCHEDULES}:custom_backward", "on_backward"),
        Patch(f"{_SCHEDULES}:deallocate_output_tensor", "on_deallocate"),
    ],
    Feature("xla", "_adapters.xla", after="torch_xla._internal.pjrt"): [
        Patch("torch_xla._internal.pjrt:initialize_multiprocess _initialize_single_process", "on_start_replicas"),
    ],
    Feature("xla", "_adapters.pytorch", after="torch_xla"): [  # It has put a clip of its own there.
        Patch("torch.nn.utils:clip_grad_norm_", "on_clip_by_norm"),
    ],
    Feature("bitsandbytes", "_adapters.bitsandbytes", after="bitsandbytes.nn", required="bitsandbytes.nn.Params4bit"): [
        Patch("", "hide_packed_weights"),
    ],
}
