package family

import (
	"slices"

	"modelfs/formats/meta"
)

// This file has DeepSeek's mixture of experts, which follows a few dense layers and has shared experts beside it.

const (
	denseLayersKey = "leading_dense_block_count"
	groupsKey      = "expert_group_count"
	groupsUsedKey  = "expert_group_used_count"
	gatingKey      = "expert_gating_func"
	normalizesKey  = "expert_weights_norm"
	routerBiasName = "exp_probs_b.bias"

	// The values of gatingKey.
	softmaxGating, sigmoidGating = 1, 2
)

func denseLayers(a at) int64         { return a.optionalCount(denseLayersKey) }
func isSparse(a at) bool             { return a.layer >= denseLayers(a) }
func sharedExpertsHidden(a at) int64 { return a.count("expert_shared_count", 0) * expertHidden(a) }

func sharedExperts(module string, hidden size) []role {
	return []role{
		row("ffn_gate_shexp.weight", module+"gate_proj.weight", hidden, width),
		row("ffn_up_shexp.weight", module+"up_proj.weight", hidden, width),
		row("ffn_down_shexp.weight", module+"down_proj.weight", width, hidden),
	}
}

var (
	routedFeedForward = slices.Concat(where(not(isSparse), mlp...),
		where(isSparse, slices.Concat(mixture, sharedExperts("mlp.shared_experts.", sharedExpertsHidden))...))
	routerBias = where(isSparse, row(routerBiasName, "mlp.gate.e_score_correction_bias", experts))

	routing = settings{
		expertCounts("n_routed_experts", "num_local_experts", "num_experts"),
		count("expert_feed_forward_length", "moe_intermediate_size"),
		count("expert_shared_count", "n_shared_experts"),
		zeroOrCount(denseLayersKey, "first_k_dense_replace"),
		numberOr("expert_weights_scale", "routed_scaling_factor", 1),
		assumed("moe_layer_freq", 1),
		ignored("aux_loss_alpha", "seq_aux", "ep_size"),
	}
)

// softmaxRouter is DeepSeek V2's. llama.cpp would rank its groups of experts in V3's way.
var softmaxRouter = setting{
	name: gatingKey,
	toGGUF: func(c *config, k *keys) {
		c.only("scoring_func", "softmax")
		c.only("norm_topk_prob", false)
		groups, used := c.countOr(0, "n_group"), c.countOr(0, "topk_group")
		if used < groups {
			c.only("topk_method", "greedy")
		} else {
			c.only("topk_method", "greedy", "group_limited_greedy")
		}
		if groups == 1 {
			k.setCount(groupsKey, 1)
			k.setCount(groupsUsedKey, 1)
		}
		k.setCount(gatingKey, softmaxGating)
	},
	toHF: func(k *keys, out fields) {
		out["topk_method"], out["norm_topk_prob"] = "greedy", false
		k.only(gatingKey, softmaxGating)
		k.only(normalizesKey, 0)
		k.only(groupsKey, 1)
		k.only(groupsUsedKey, 1)
	},
}

// sigmoidRouter is DeepSeek V3's. The converter loses the sigmoid unless config.json names it, and llama.cpp then
// takes a softmax. writesNormalizing is the converter's habit with that flag, of which true is unusual.
func sigmoidRouter(writesNormalizing habit) setting {
	checkGroups := func(k *keys) {
		a, groups := k.whole(), k.count(groupsKey, 1)
		used, each := k.count(groupsUsedKey, groups), experts(k.whole())/groups
		if experts(a)%groups != 0 || each < 2 || used > groups || used*each < expertsUsed(a) {
			k.failf("%d of %d experts cannot be chosen from %d of %d equal groups",
				expertsUsed(a), experts(a), used, groups)
		}
	}
	return setting{
		name: gatingKey,
		toGGUF: func(c *config, k *keys) {
			c.only("scoring_func", "sigmoid")
			c.only("topk_method", "noaux_tc")
			k.setCount(gatingKey, sigmoidGating)
			if normalizes := c.flag("norm_topk_prob"); normalizes || writesNormalizing == always {
				k.set(normalizesKey, meta.Of(normalizes))
			}
			groups, used := c.count("n_group"), c.count("topk_group")
			if used == groups { // which llama.cpp accepts only of one group
				groups, used = 1, 1
			}
			k.setCount(groupsKey, groups)
			k.setCount(groupsUsedKey, used)
			checkGroups(k)
		},
		toHF: func(k *keys, out fields) {
			k.only(gatingKey, sigmoidGating)
			normalizes := k.has(normalizesKey) && k.whole().ownFlag(normalizesKey)
			groups := k.count(groupsKey, 1)
			out["n_group"], out["topk_group"] = groups, k.count(groupsUsedKey, groups)
			out["scoring_func"], out["topk_method"], out["norm_topk_prob"] = "sigmoid", "noaux_tc", normalizes
			checkGroups(k)
		},
	}
}
