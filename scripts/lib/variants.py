"""The small models of each family. A published one has the keys of a real config.json, with other sizes.

A setting of ... is left out.
"""

from dataclasses import replace

import torch

from scripts.lib.families import Config, Tensors, Variant


def llama3_rope(factor: float, low: float, high: float) -> Config:
    scaling = {"rope_type": "llama3", "rope_theta": 500000.0, "original_max_position_embeddings": 8192}
    scaling |= {"factor": factor, "low_freq_factor": low, "high_freq_factor": high}
    return {"rope_parameters": scaling, "max_position_embeddings": 16384, "head_dim": 64, "num_hidden_layers": 1}


def layer_types(usual: str, period: int, count: int) -> list[str]:
    return [usual if (layer + 1) % period else "full_attention" for layer in range(count)]


TRAINING: Config = {"attention_dropout": 0.0, "initializer_range": 0.02, "use_cache": True}
USUAL: Config = TRAINING | {"hidden_act": "silu", "tie_word_embeddings": False}
TIED: Config = {"tie_word_embeddings": True}
UNTIED: Config = {"tie_word_embeddings": False}
TOWER: Config = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}

YARN = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0, "original_max_position_embeddings": 16}
GEMMA3_ROPE = {
    "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 10000.0},
}
GEMMA: Config = {"sliding_window": 4, "query_pre_attn_scalar": 6, "head_dim": 6}
GEMMA3: Config = GEMMA | {"num_hidden_layers": 6, "hidden_size": 8}
MIXTURE: Config = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 8, "norm_topk_prob": True}

MIXTRAL: Config = USUAL | {
    "num_local_experts": 3,
    "num_experts_per_tok": 2,
    "output_router_logits": False,
    "router_aux_loss_coef": 0.02,
    "rope_theta": 1e6,
    "sliding_window": None,
}

PIXTRAL: Config = {
    "model_type": "mistral3",
    "image_token_index": 275,
    "multimodal_projector_bias": False,
    "projector_hidden_act": "gelu",
    "spatial_merge_size": 2,
    "vision_feature_layer": -1,
    "vision_config": TOWER | {"model_type": "pixtral", "head_dim": 4, "image_size": 4, "patch_size": 2},
}
MINISTRAL_ROPE: Config = YARN | {"type": "yarn", "beta_fast": 32.0, "beta_slow": 1.0, "llama_4_scaling_beta": 0.1}
MINISTRAL: Config = USUAL | {
    "head_dim": 8,
    "sliding_window": None,
    "rope_parameters": MINISTRAL_ROPE | {"mscale": 1.0, "mscale_all_dim": 1.0},
}

PHI3: Config = USUAL | {
    "auto_map": {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"},
    "attention_bias": False,
    "embd_pdrop": 0.0,
    "resid_pdrop": 0.0,
    "hidden_size": 32,
    "original_max_position_embeddings": 64,
    "rope_scaling": None,
    "rope_theta": 10000.0,
    "sliding_window": None,
}
PHI4_MINI: Config = TIED | {
    "partial_rotary_factor": 0.75,
    "original_max_position_embeddings": 16,
    "rope_scaling": {"type": "longrope", "long_factor": [1.5, 3.25, 7.1], "short_factor": [1.0, 1.1, 1.7]},
    "sliding_window": 262144,
    "full_attn_mod": 1,
    "interpolate_factor": 1,
    "lm_head_bias": False,
    "mlp_bias": False,
}

GRANITE: Config = USUAL | {
    "attention_bias": False,
    "mlp_bias": False,
    "attention_multiplier": 0.3,
    "embedding_multiplier": 12.0,
    "logits_scaling": 8.0,
    "residual_multiplier": 0.22,
    "rope_scaling": None,
    "rope_theta": 1e7,
}

SMOLLM3: Config = USUAL | {
    "attention_bias": False,
    "mlp_bias": False,
    "num_hidden_layers": 5,
    "layer_types": ["full_attention"] * 5,
    "max_window_layers": 28,
    "no_rope_layer_interval": 4,
    "no_rope_layers": [1, 1, 1, 0, 1],
    "pretraining_tp": 2,
    "rope_scaling": None,
    "rope_theta": 5e6,
    "sliding_window": None,
    "use_sliding_window": False,
}


def qwen_with_tower(model_type: str, tied: bool, deepstack: list[int]) -> Config:
    tower = {"model_type": model_type, "depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 2}
    tower |= {"out_hidden_size": 16, "patch_size": 2, "num_position_embeddings": 4, "spatial_merge_size": 1}
    return {
        "model_type": model_type,
        "image_token_id": 276,
        "video_token_id": 277,
        "vision_start_token_id": 278,
        "vision_end_token_id": 279,
        "tie_word_embeddings": tied,
        "vision_config": tower | {"deepstack_visual_indexes": deepstack},
    }


QWEN3_VL: Config = USUAL | {
    "attention_bias": False,
    "head_dim": 16,
    "rope_scaling": {"mrope_interleaved": True, "mrope_section": [4, 2, 2], "rope_type": "default"},
    "rope_theta": 5000000,
}
QWEN3_VL_MOE: Config = QWEN3_VL | MIXTURE | {"moe_intermediate_size": 10, "decoder_sparse_step": 1}


def with_transposed_experts(tensors: Tensors, _: Config) -> None:
    """As Qwen3-VL is published. transformers reads both orders, and the converter only this one."""
    for name in tensors:
        if ".mlp.experts." in name:
            tensors[name] = tensors[name].transpose(1, 2).contiguous()


QWEN35: Config = USUAL | {
    "attention_bias": False,
    "attn_output_gate": True,
    "head_dim": 24,
    "num_hidden_layers": 3,
    "full_attention_interval": 2,
    "layer_types": layer_types("linear_attention", 2, 3),
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 4,
    "linear_value_head_dim": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "mamba_ssm_dtype": "float32",
    "mlp_only_layers": [],
    "mtp_num_hidden_layers": 1,
    "mtp_use_dedicated_embeddings": False,
    "rope_parameters": {
        "mrope_interleaved": True,
        "mrope_section": [1, 1, 1],
        "partial_rotary_factor": 0.25,
        "rope_theta": 10000000,
        "rope_type": "default",
    },
}
QWEN35_EVEN_HEADS: Config = {"linear_num_value_heads": 2, "linear_key_head_dim": 16, "linear_value_head_dim": 16}
QWEN35_MOE: Config = QWEN35 | {
    "intermediate_size": ...,
    "num_experts": 3,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 10,
    "shared_expert_intermediate_size": 12,
    "router_aux_loss_coef": 0.001,
}


def as_qwen35_is_published(tensors: Tensors, _: Config) -> None:
    """Some vectors are float32, and there is a head that drafts tokens."""
    for name in tensors:
        if name.endswith(("A_log", "linear_attn.norm.weight")):
            tensors[name] = tensors[name].float()
    tensors["mtp.fc.weight"] = torch.randn(16, 32).bfloat16()
    tensors["mtp.layers.0.input_layernorm.weight"] = torch.randn(16).bfloat16()


GEMMA4: Config = TRAINING | {
    "attention_bias": False,
    "attention_k_eq_v": False,
    "enable_moe_block": False,
    "expert_intermediate_size": None,
    "final_logit_softcapping": 7.0,
    "global_head_dim": 16,
    "head_dim": 6,
    "hidden_activation": "gelu_pytorch_tanh",
    "hidden_size_per_layer_input": 0,
    "num_hidden_layers": 3,
    "layer_types": layer_types("sliding_attention", 3, 3),
    "num_experts": None,
    "num_global_key_value_heads": None,
    "num_kv_shared_layers": 0,
    "pad_token_id": 0,
    "rope_parameters": {
        "full_attention": {"partial_rotary_factor": 0.25, "rope_theta": 1e6, "rope_type": "proportional"},
        "sliding_attention": {"rope_theta": 5000.0, "rope_type": "default"},
    },
    "sliding_window": 4,
    "tie_word_embeddings": True,
    "top_k_experts": None,
    "use_bidirectional_attention": None,
    "use_double_wide_mlp": False,
    "vocab_size_per_layer_input": 0,
}
GEMMA4_SMALL: Config = GEMMA4 | {
    "hidden_size_per_layer_input": 3,
    "num_hidden_layers": 4,
    "layer_types": layer_types("sliding_attention", 2, 4),
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
}
GEMMA4_MOE: Config = GEMMA4 | {
    "attention_k_eq_v": True,
    "enable_moe_block": True,
    "expert_intermediate_size": ...,
    "moe_intermediate_size": 10,
    "num_experts": 3,
    "num_global_key_value_heads": 1,
    "top_k_experts": 2,
    "use_bidirectional_attention": "vision",
}
GEMMA4_TOWER: Config = {"num_key_value_heads": 2, "head_dim": 4, "patch_size": 2, "position_embedding_size": 4}
GEMMA4_OUTER: Config = TIED | {"model_type": "gemma4", "audio_config": None, "vision_config": TOWER | GEMMA4_TOWER}
GEMMA4_UNIFIED: Config = GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
GEMMA4_UNIFIED_OUTER: Config = TIED | {
    "model_type": "gemma4_unified",
    "audio_config": None,
    "vision_config": {"patch_size": 2, "mm_embed_dim": 8, "mm_posemb_size": 4, "output_proj_dims": 8},
}


def with_unused_keys(tensors: Tensors, _: Config) -> None:
    """The published files have keys and values also for the layers that share those of others."""
    for name in list(tensors):
        for own, sharing in (("layers.0.", "layers.2."), ("layers.1.", "layers.3.")):
            if "language_model" in name and any(f"{own}self_attn.{part}" in name for part in ("k_", "v_")):
                tensors[name.replace(own, sharing)] = torch.randn_like(tensors[name])


GPT_OSS: Config = USUAL | {
    "attention_bias": True,
    "hidden_size": 32,
    "intermediate_size": 64,
    "head_dim": 6,
    "layer_types": layer_types("sliding_attention", 2, 2),
    "experts_per_token": 2,
    "num_experts_per_tok": 2,
    "num_local_experts": 3,
    "initial_context_length": 16,
    "output_router_logits": False,
    "router_aux_loss_coef": 0.9,
    "rope_scaling": {
        "beta_fast": 32.0,
        "beta_slow": 1.0,
        "factor": 4.0,
        "original_max_position_embeddings": 16,
        "rope_type": "yarn",
        "truncate": False,
    },
    "rope_theta": 150000,
    "sliding_window": 4,
    "swiglu_limit": 7.0,
}


def with_mxfp4_experts(tensors: Tensors, config: Config) -> None:
    for name in [name for name in tensors if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, inputs, outputs = tensors.pop(name).shape
        tensors[name + "_blocks"] = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        tensors[name + "_scales"] = torch.randint(121, 125, (experts, outputs, inputs // 32), dtype=torch.uint8)
    kept = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "model.embed_tokens", "lm_head"]
    config["quantization_config"] = {"quant_method": "mxfp4", "modules_to_not_convert": kept}


ROUTED: Config = USUAL | {
    "attention_bias": False,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 6,
    "n_group": 1,
    "topk_group": 1,
    "n_routed_experts": 3,
    "n_shared_experts": 1,
    "norm_topk_prob": True,
    "num_experts_per_tok": 2,
    "routed_scaling_factor": 2.5,
    "rope_scaling": None,
    "rope_theta": 10000,
}
LATENT: Config = ROUTED | {
    "num_key_value_heads": 4,
    "kv_lora_rank": 10,
    "q_lora_rank": 14,
    "qk_nope_head_dim": 6,
    "qk_rope_head_dim": 8,
    "v_head_dim": 5,
    "rms_norm_eps": 1e-6,
}
DEEPSEEK_ROPE: Config = {"type": "yarn", "beta_fast": 32, "beta_slow": 1, "factor": 4}
DEEPSEEK_ROPE |= {"original_max_position_embeddings": 16}
DEEPSEEK3: Config = LATENT | {
    "auto_map": {"AutoModelForCausalLM": "modeling_deepseek.DeepseekV3ForCausalLM"},
    "ep_size": 1,
    "moe_layer_freq": 1,
    "n_group": 3,
    "topk_group": 2,
    "n_routed_experts": 6,
    "num_experts_per_tok": 3,
    "num_nextn_predict_layers": 1,
    "rope_scaling": DEEPSEEK_ROPE | {"mscale": 1.0, "mscale_all_dim": 1.0},
    "scoring_func": "sigmoid",
    "topk_method": "noaux_tc",
}
DEEPSEEK2: Config = LATENT | {
    "aux_loss_alpha": 0.001,
    "moe_layer_freq": 1,
    "n_shared_experts": 2,
    "norm_topk_prob": False,
    "pretraining_tp": 1,
    "rope_scaling": DEEPSEEK_ROPE | {"mscale": 0.707, "mscale_all_dim": 0.707},
    "routed_scaling_factor": 1.0,
    "scoring_func": "softmax",
    "seq_aux": True,
    "topk_method": "greedy",
}
GLM_FLASH: Config = LATENT | {"num_nextn_predict_layers": 1, "partial_rotary_factor": 1.0, "topk_method": "noaux_tc"}
GLM_MOE: Config = ROUTED | {
    "attention_bias": True,
    "head_dim": 12,
    "num_nextn_predict_layers": 1,
    "partial_rotary_factor": 0.5,
    "use_qk_norm": True,
}


def with_draft_layer(tensors: Tensors, config: Config) -> None:
    """One more layer than the settings count, which predicts the token after the next."""
    count, width = config["num_hidden_layers"], config["hidden_size"]
    last, draft = f"model.layers.{count - 1}.", f"model.layers.{count}."
    for name in [name for name in tensors if name.startswith(last)]:
        tensors[name.replace(last, draft)] = torch.randn_like(tensors[name])
    tensors[draft + "eh_proj.weight"] = torch.randn(width, 2 * width).bfloat16()
    for norm in ("enorm", "hnorm", "shared_head.norm"):
        tensors[f"{draft}{norm}.weight"] = torch.randn(width).bfloat16()


def with_idle_layers(tensors: Tensors, config: Config) -> None:
    """Only Gemma's last two layers add anything, since ggml's GELU would blur a deep model's logits."""
    for layer in range(config["num_hidden_layers"] - 2):
        for module in ("attention", "feedforward"):
            tensors[f"model.layers.{layer}.post_{module}_layernorm.weight"].fill_(-1)


def published(model_type: str, pre: str, settings: Config, **more: object) -> Variant:
    return replace(Variant(model_type, pre, settings, published=True), **more)  # type: ignore[arg-type]


def gemma4(settings: Config, **more: object) -> Variant:
    return published("gemma4_text", "gemma4", settings, **({"outer": GEMMA4_OUTER, "padding": 0, "newer": True} | more))


# Each of these is also a fixture.
VARIANTS = {
    "llama": Variant("llama", "smollm", {"attention_bias": True, "mlp_bias": True, "head_dim": 8}),
    "llama3": Variant("llama", "llama-bpe", llama3_rope(32.0, 1.0, 4.0) | TIED | {"hidden_size": 8}),
    "qwen2": Variant("qwen2", "qwen2", {"rope_parameters": YARN} | TIED),
    "qwen3": Variant("qwen3", "qwen2", {"head_dim": 6} | TIED),
    "qwen3moe": Variant("qwen3_moe", "qwen2", MIXTURE | {"head_dim": 6} | TIED),
    # The converter adds Gemma's 1 in float16 for that type, so one of the two has it.
    "gemma2": Variant("gemma2", "", GEMMA | {"attn_logit_softcapping": 5.0, "final_logit_softcapping": 7.0}, "f16"),
    "gemma3": Variant("gemma3_text", "gpt-2", GEMMA3 | {"rope_parameters": GEMMA3_ROPE}),
    "gpt2": Variant("gpt2", "gpt-2", {"n_ctx": 64}),
    "mixtral": published("mixtral", "sentencepiece", MIXTRAL),
    "mistral3": published("ministral3", "tekken", MINISTRAL | TIED, outer=PIXTRAL),
    "phi3": published("phi3", "phi3", PHI3 | PHI4_MINI, newer=True),
    "granite": published("granite", "smollm", GRANITE | TIED),
    "smollm3": published("smollm3", "llama-bpe", SMOLLM3 | TIED),
    "qwen3vl": published("qwen3_vl_text", "qwen2", QWEN3_VL | TIED, outer=qwen_with_tower("qwen3_vl", True, [0])),
    "qwen3vlmoe": published(
        "qwen3_vl_moe_text",
        "qwen2",
        QWEN3_VL_MOE,
        outer=qwen_with_tower("qwen3_vl_moe", False, [0]),
        edit=with_transposed_experts,
    ),
    "qwen35": published(
        "qwen3_5_text", "qwen35", QWEN35 | TIED, outer=qwen_with_tower("qwen3_5", True, []), edit=as_qwen35_is_published
    ),
    "qwen35moe": published(
        "qwen3_5_moe_text", "qwen35", QWEN35_MOE, outer=qwen_with_tower("qwen3_5_moe", False, []), fused_experts=True
    ),
    "gemma4": gemma4(GEMMA4_SMALL, edit=with_unused_keys),
    "gemma4moe": gemma4(GEMMA4_MOE),
    "gptoss": published("gpt_oss", "gpt-4o", GPT_OSS, edit=with_mxfp4_experts),
    "deepseek3": published("deepseek_v3", "deepseek-v3", DEEPSEEK3, edit=with_draft_layer),
    "glm4moe": published("glm4_moe", "glm4", GLM_MOE, edit=with_draft_layer),
}

GEMMA3_OUTER: Config = {
    "model_type": "gemma3",
    "mm_tokens_per_image": 4,
    "vision_config": TOWER | {"model_type": "siglip_vision_model", "image_size": 4, "patch_size": 2},
}
LINEAR: Config = {"rope_type": "linear", "factor": 8.0}

# Beyond the fixtures: other settings and spellings of the same families.
MORE_VARIANTS = {
    "mistral": Variant("mistral", "sentencepiece", {"head_dim": 8, "sliding_window": None}),
    "llama-linear": Variant("llama", "sentencepiece", {"rope_parameters": LINEAR}, "f32"),
    "llama3-unusual": Variant("llama", "llama-bpe", llama3_rope(16.0, 2.0, 32.0), "f16"),
    "qwen3-untied": Variant("qwen3", "qwen2", {"head_dim": 8}),
    "gemma2-27b": Variant(
        "gemma2", "gemma", GEMMA | {"num_hidden_layers": 46, "query_pre_attn_scalar": 4}, edit=with_idle_layers
    ),
    "gemma3-tower": published("gemma3_text", "gemma", GEMMA3 | {"rope_scaling": LINEAR}, outer=GEMMA3_OUTER),
    "mistral-small": published(
        "mistral", "tekken", USUAL | {"head_dim": 8, "sliding_window": None}, outer=PIXTRAL | UNTIED
    ),
    "phi3-4k": published("phi3", "phi3", PHI3),
    "qwen35-text": Variant("qwen3_5_text", "qwen35", QWEN35 | QWEN35_EVEN_HEADS),
    "qwen35moe-numbered": replace(VARIANTS["qwen35moe"], fused_experts=False, published=False),
    "gemma4-text": gemma4(GEMMA4_SMALL | {"attention_k_eq_v": True}, outer=None, published=False),
    "gptoss-bf16": Variant("gpt_oss", "gpt-4o", GPT_OSS),
    "gemma4-unified": published(
        "gemma4_unified_text", "gemma4", GEMMA4_UNIFIED, outer=GEMMA4_UNIFIED_OUTER, padding=0, newer=True
    ),
    "deepseek2": published("deepseek_v2", "deepseek-v3", DEEPSEEK2),
    "deepseek2-lite": published(
        "deepseek_v2", "deepseek-v3", DEEPSEEK2 | {"q_lora_rank": None, "num_hidden_layers": 27}
    ),
    "deepseek3-no-rank": published("deepseek_v3", "deepseek-v3", DEEPSEEK3 | {"q_lora_rank": None}),
    "deepseek3-saved": Variant("deepseek_v3", "deepseek-v3", LATENT),
    "glm-flash": published("glm4_moe_lite", "glm4", GLM_FLASH, edit=with_draft_layer),
}
# Saved again by transformers, which spells many settings in its own way.
MORE_VARIANTS |= {
    f"{name}-saved": replace(VARIANTS[name], published=False)
    for name in ("mixtral", "mistral3", "phi3", "granite", "smollm3", "qwen3vl", "gemma4moe", "glm4moe")
}
