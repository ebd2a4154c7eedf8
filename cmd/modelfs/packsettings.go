package main

import (
	"fmt"

	"modelfs/formats"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// addNeededSettings reports codes that are written as they are stored, and that only the files
// beside the source explain. pack writes no such files.
func (r *editReport) addNeededSettings(c *tensor.Container, output formats.Format, out string) {
	var alone *tensor.Container
	for _, t := range c.Tensors {
		if t.MemberOf == nil || output.Group == nil || undecodable(t.MemberOf) != "" {
			continue
		}
		if alone == nil {
			moved := *c
			moved.Siblings = source.Memory(nil)
			regrouped, err := output.Group(&moved)
			if err != nil { // the storage has failed, which the writing reports
				return
			}
			alone = regrouped
		}
		// Codes that cannot be decoded keep their own name, and say why.
		if codes, ok := alone.Tensor(t.Name); ok && undecodable(codes) != "" {
			r.add(fmt.Sprintf("%s needs the source's config.json, or the quantizer's own settings file, "+
				"beside it to decode weights such as %.100q", out, t.MemberOf.Name))
			return
		}
	}
}
