package family

import "sync"

// table returns the families. Of those with one architecture, the first that claims a GGUF has it.
var table = sync.OnceValue(func() []*family {
	return []*family{
		mixtral(), mistral(), llama(), ministral3(), mistral3(), granite(), smolLM3(),
		qwen2(), qwen3(), qwen3MoE(), qwen3VL(), qwen3VLMoE(),
		qwen35(), qwen35MoE(),
		gemma2(), gemma3(), gemma4(), gemma4Unified(),
		glmFlash(), deepSeek3(), deepSeek2(), glmMoE(),
		gptOSS(),
		phi3(),
		gpt2(),
	}
})
