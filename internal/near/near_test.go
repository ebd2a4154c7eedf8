package near

import "testing"

func TestSuggestion(t *testing.T) {
	known := []string{
		"blk.1.attn_q.weight", "blk.10.attn_q.weight", "blk.10.attn_k.weight", "token_embd.weight", "llama.block_count",
		"npy", "f16", "w",
	}
	for typed, want := range map[string]string{
		"token_embed.weight":         "token_embd.weight",
		"TOKEN_EMBD.WEIGHT":          "token_embd.weight",
		"blk.10.atnn_k.wieght":       "blk.10.attn_k.weight",
		"blk.10.attn_q.weigh":        "blk.10.attn_q.weight",
		"blk.10.attn_k":              "blk.10.attn_k.weight",
		"model.blk.10.attn_q.weight": "blk.10.attn_q.weight",
		"token_embd.weight.f32":      "token_embd.weight",
		"block_count":                "llama.block_count",
		"npz":                        "npy",
		"fp16":                       "f16",
		"lm_head.weight":             "",
		"bin":                        "",
		"v":                          "",
		"":                           "",
	} {
		if got := Suggestion(typed, known); got != want {
			t.Errorf("%q gives %q, want %q", typed, got, want)
		}
	}
}
