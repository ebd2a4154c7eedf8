package lora

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
)

const (
	configName = "adapter_config.json"
	peftPrefix = "base_model.model."
	// wrapped is in the names of what PEFT has put an adapter around.
	wrapped = ".base_layer"
)

var peftSuffixes = []suffix{
	{text: ".lora_A.weight", part: down},
	{text: ".lora_B.weight", part: up},
	{text: ".lora_B.bias", part: upBias},
	{text: ".lora_embedding_A", part: down, layout: peftEmbedding},
	{text: ".lora_embedding_B", part: up, layout: peftEmbedding},
	{text: ".lora_magnitude_vector", part: magnitude},
	{text: ".lora_magnitude_vector.weight", part: magnitude},
}

func isOfPEFT(c *tensor.Container) bool {
	return strings.HasPrefix(c.File, "adapter_model.") || slices.ContainsFunc(c.Tensors, func(t *tensor.Tensor) bool {
		return strings.HasPrefix(t.Name, peftPrefix) && strings.Contains(t.Name, ".lora_")
	})
}

func (a *Adapter) readPEFT() error {
	file, err := hfconfig.Read(a.source.Siblings, configName)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no %s beside it, to say how strong it is", configName)
	}
	if err != nil {
		return err
	}
	fields, _ := hfconfig.Fields(file.Text)
	a.peft, err = newConfig(file.Settings, fields)
	if err != nil {
		return fmt.Errorf("%s: %w", configName, err)
	}
	a.Kind, a.Base = "PEFT "+a.peft.variant(), a.peft.String("base_model_name_or_path")
	tokens := suffix{text: ".token_adapter.trainable_tokens_delta", part: tokenRows}
	rest, err := a.collect(peftPrefix, append([]suffix{tokens}, peftSuffixes...))
	if err != nil {
		return err
	}
	unwrap := strings.NewReplacer(wrapped+".", ".", ".token_adapter"+wrapped+".", ".")
	for _, t := range rest {
		a.replacements = append(a.replacements, t.Renamed(unwrap.Replace(strings.TrimPrefix(t.Name, peftPrefix))))
	}
	for _, m := range a.modules {
		if err := a.configure(m); err != nil {
			return err
		}
	}
	return nil
}

func (a *Adapter) configure(m *module) (err error) {
	if m.parts[tokenRows] != nil {
		m.tokens, err = a.peft.trainedTokens(m.path)
	}
	if err != nil || m.parts[down] == nil {
		return err
	}
	if err := a.findParameter(m); err != nil {
		return err
	}
	key := m.path
	if m.parameter != "" {
		key += "." + m.parameter
	}
	return a.peft.configure(m, key)
}

// findParameter tells which of target_parameters a module is for, if any. PEFT wraps a module once
// for each of them, the first innermost, and does not record which is which.
func (a *Adapter) findParameter(m *module) error {
	path, isInner := strings.CutSuffix(m.path, wrapped)
	targets := []string{"weight"}
	if hasEnding(path, "experts") {
		targets = []string{gateAndUp, downProjection}
	}
	targets = slices.DeleteFunc(targets, func(parameter string) bool {
		return !a.peft.lists("target_parameters", path+"."+parameter)
	})
	switch {
	case len(targets) == 0 && !isInner:
		return nil
	case isInner && len(targets) == 2:
		m.path, m.parameter = path, targets[0]
	case !isInner:
		m.parameter = targets[len(targets)-1]
	default:
		return fmt.Errorf("it is not known which of target_parameters tensor %.100q is for", m.name())
	}
	return nil
}
