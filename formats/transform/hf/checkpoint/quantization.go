package checkpoint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
)

// harmlessSettings are the settings of quantization that a float model does without. They say how
// the weights are stored or were found, which kernels run them, or how activations are rounded.
// Any other may change what the model computes, as GPT-QModel's rotation does.
const harmlessSettings = `
	quant_method method version format bits group_size modules_to_not_convert modules_to_convert ignored_layers
	dequantize backend
` + /* GPTQ */ `
	checkpoint_format pack_dtype sym desc_act act_group_aware static_groups true_sequential damp_percent
	damp_auto_increment dynamic lm_head meta model_name_or_path model_file_base_name is_marlin_format
	dataset tokenizer batch_size model_seqlen max_input_length pad_token_id cache_block_outputs
	block_name_to_quantize module_name_preceding_first_block modules_in_block_to_quantize
	use_exllama disable_exllama use_cuda_fp16 exllama_config hyb_act mse pack_impl activation
` + /* AutoRound, also when it writes for GPTQ or AWQ */ `
	autoround_version provider data_type iters lr minmax_lr nsamples seqlen gradient_accumulate_steps amp
	enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input low_gpu_mem_usage scale_dtype
	to_quant_block_names quant_block_list enable_full_range sampler seed nblocks not_use_best_mse dynamic_max_gap
	act_bits act_data_type act_dynamic act_group_size act_sym
	packing_format extra_config super_bits super_group_size enable_alg_ext model_free regex_config
	static_kv_dtype static_kv_granularity static_attention_dtype static_attention_granularity
` + /* AWQ */ `
	zero_point w_bit q_group_size do_fuse fuse_max_seq_len modules_to_fuse
` + /* bitsandbytes */ `
	load_in_4bit load_in_8bit _load_in_4bit _load_in_8bit bnb_4bit_compute_dtype bnb_4bit_quant_storage
	bnb_4bit_quant_type bnb_4bit_use_double_quant llm_int8_enable_fp32_cpu_offload llm_int8_has_fp16_weight
	llm_int8_skip_modules llm_int8_threshold
` + /* FP8 */ `
	activation_scheme activation_scale_ub weight_block_size scale_fmt fmt expert_dtype weight_per_tensor act_per_tensor
` + /* compressed-tensors */ `
	config_groups ignore kv_cache_scheme quantization_status global_compression_ratio sparsity_config
	use_optimized_inference run_compressed
` + /* ModelOpt */ `
	producer quant_algo kv_cache_quant_algo exclude_modules quantized_layers packed_modules_mapping
	kv_cache_deployment_supported kv_cache_quantized_layers kv_cache_schema_version
` + /* MLX */ `
	mode
`

// quantizationSettings returns those in config.json, in files of their own, and in the metadata.
func (c *Checkpoint) quantizationSettings() ([]hfconfig.Settings, error) {
	found := quantizationIn(c.config.Settings, 0)
	for _, side := range hfconfig.SideFiles() {
		file, err := readIfThere(c.stored.Siblings, side.Name)
		if err != nil {
			return nil, err
		}
		if file.Text != nil {
			found = append(found, file.Settings)
		}
	}
	if len(found) > 0 || c.hasGroupedWeights() { // the key outlives the codes in a decoded copy
		own, _ := hfconfig.Parse([]byte(c.stored.Metadata.Text("quantization_config")))
		if own != nil {
			found = append(found, own)
		}
	}
	return found, nil
}

func isQuantization(key string) bool { return slices.Contains(hfconfig.QuantizationKeys(), key) }

// quantizationIn returns the quantization settings of a model and of its parts.
func quantizationIn(config hfconfig.Settings, depth int) (found []hfconfig.Settings) {
	for _, key := range slices.Sorted(maps.Keys(config)) {
		switch object := config.Object(key); {
		case object != nil && isQuantization(key):
			found = append(found, object)
		case isSubmodel(key, depth):
			found = append(found, quantizationIn(object, depth+1)...)
		}
	}
	return found
}

// checkSettings requires that every setting in use is known to be harmless.
func (c *Checkpoint) checkSettings(settings hfconfig.Settings) error {
	harmless := wordSet(harmlessSettings)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		_, namesLayer := c.stored.Tensor(key + ".weight") // MLX has settings for single layers
		var err error
		switch {
		case isOff(settings[key]), namesLayer:
		case isQuantization(key) && settings.Object(key) != nil: // ModelOpt's file has them one level down
			err = c.checkSettings(settings.Object(key))
		case key == "meta" && !isOff(settings.Object(key)["rotation"]): // among GPT-QModel's notes on the run
			err = unknownSetting("meta.rotation")
		case !harmless[key]:
			err = unknownSetting(key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func unknownSetting(key string) error {
	return fmt.Errorf("the quantization setting %.60q may change the results; if it does not, --unset it", key)
}

// isOff reports whether a JSON value is null, false or empty.
func isOff(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == false || value == ""
}

// wordSet returns the words of a list, without its lines that start with #.
func wordSet(list string) map[string]bool {
	words := map[string]bool{}
	for line := range strings.Lines(list) {
		for word := range strings.FieldsSeq(line) {
			words[word] = words[word] || line[0] != '#'
		}
	}
	return words
}
