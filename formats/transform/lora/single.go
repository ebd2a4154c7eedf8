package lora

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
)

// This file reads the adapters of diffusion models, which come as one file. The names are those that
// ComfyUI and diffusers read.

var singleSuffixes = append([]suffix{
	{text: ".lora_down.weight", part: down},
	{text: ".lora_up.weight", part: up},
	{text: ".lora.down.weight", part: down},
	{text: ".lora.up.weight", part: up},
	{text: ".alpha", part: alpha},
	{text: ".diff", part: difference},
	{text: ".diff_b", part: biasDifference},
}, peftSuffixes...)

// A component is one of the models that a file adapts.
type component struct {
	// inAdapter and inBase start the names of its modules. A base that is the component alone has no prefix.
	inAdapter, inBase []string
}

var components = []component{
	{
		[]string{"lora_unet_", "lora_transformer_", "unet.", "transformer.", "diffusion_model."},
		[]string{"model.diffusion_model.", "diffusion_model."},
	},
	{
		[]string{"lora_te_", "lora_te1_", "text_encoder."},
		[]string{"cond_stage_model.transformer.", "conditioner.embedders.0.transformer."},
	},
	{[]string{"lora_te2_", "text_encoder_2."}, nil},
}

// settingsKey is where diffusers keeps a LoraConfig for each component, with the component before each key.
const settingsKey = "lora_adapter_metadata"

func isOfSingle(t *tensor.Tensor) bool {
	marks := []string{".lora_down.", ".lora.down.", ".lora_A.", ".hada_w1_a", ".lokr_w1"}
	return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(t.Name, mark) })
}

func (a *Adapter) readSingle() error {
	metadata := a.source.Metadata
	a.Kind = "single-file LoRA"
	for _, key := range []string{"ss_sd_model_name", "ss_base_model_version", "modelspec.architecture"} {
		if a.Base == "" {
			a.Base = metadata.Text(key)
		}
	}
	rest, err := a.collect("", singleSuffixes)
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return fmt.Errorf("tensor %.100q is no part of a plain LoRA; LoHa, LoKr, OFT, lora_mid and dora_scale "+
			"cannot be merged", rest[0].Name)
	}
	configs, err := embeddedConfigs(metadata.Text(settingsKey))
	if err != nil {
		return fmt.Errorf("its key %s: %w", settingsKey, err)
	}
	for _, m := range a.modules {
		if err := m.configureSingle(configs); err != nil {
			return err
		}
	}
	return nil
}

// embeddedConfigs returns the settings of each component, or under "" those of a lone model.
func embeddedConfigs(text string) (map[string]*config, error) {
	if text == "" {
		return nil, nil
	}
	all, err := hfconfig.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	allFields, _ := hfconfig.Fields([]byte(text))
	settings, fields := map[string]hfconfig.Settings{}, map[string][]hfconfig.Field{}
	for _, field := range allFields {
		name, key, hasName := strings.Cut(field.Name, ".")
		if !hasName {
			name, key = "", name
		}
		if settings[name] == nil {
			settings[name] = hfconfig.Settings{}
		}
		settings[name][key] = all[field.Name]
		fields[name] = append(fields[name], hfconfig.Field{Name: key, Value: field.Value})
	}
	configs := map[string]*config{}
	for name := range settings {
		configs[name], err = newConfig(settings[name], fields[name])
		if err != nil {
			return nil, err
		}
	}
	return configs, nil
}

// configureSingle finds the scale in the settings, or else in an alpha. Without either it is 1.
func (m *module) configureSingle(configs map[string]*config) error {
	if m.parts[down] == nil {
		return nil
	}
	m.rank, m.scale = m.parts[down].Shape[0], 1
	name, key, _ := strings.Cut(m.path, ".")
	if configs[name] == nil {
		name, key = "", m.path
	}
	stated := m.parts[alpha]
	switch {
	case configs[name] != nil && stated == nil:
		return configs[name].configure(m, key)
	case stated == nil:
		return nil
	case stated.Elements() != 1:
		return fmt.Errorf("tensor %.100q is not one number", stated.Name)
	}
	floats, err := stated.As(codec.F32)
	if err != nil {
		return err
	}
	value := []float32{0}
	if err := blob.Fill(floats, codec.Bytes(value), 0); err != nil {
		return err
	}
	m.scale = float64(value[0]) / float64(m.rank)
	if math.IsNaN(m.scale) || math.IsInf(m.scale, 0) {
		return fmt.Errorf("tensor %.100q is %g", stated.Name, value[0])
	}
	return nil
}
