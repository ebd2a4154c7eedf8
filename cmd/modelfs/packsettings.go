package main

import (
	"fmt"

	"modelfs/formats"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// addUndecodableCodes reports codes that are written as they are stored, and that the output alone does not
// explain: the edits have parted them from a member, or their settings lie in a file that pack does not write.
func (r *editReport) addUndecodableCodes(c *tensor.Container, output formats.Format, out string) {
	moved := *c
	moved.Siblings = source.Memory(nil)
	weight := firstLostWeight(&moved, output)
	if weight == "" {
		return
	}
	if lost := firstLostWeight(c, output); lost != "" {
		r.add(fmt.Sprintf("after these edits, weights such as %.100q cannot be decoded from %s", lost, out))
		return
	}
	r.add(fmt.Sprintf("%s needs the source's config.json, or the quantizer's own settings file, "+
		"beside it to decode weights such as %.100q", out, weight))
}

// firstLostWeight names a weight that the source decodes but a reader of its members in c would not, or else "".
func firstLostWeight(c *tensor.Container, output formats.Format) string {
	var readBack *tensor.Container
	for _, t := range c.Tensors {
		if t.MemberOf == nil || output.Group == nil || undecodable(t.MemberOf) != "" {
			continue
		}
		if readBack == nil {
			regrouped, err := output.Group(c)
			if err != nil { // the storage has failed, which the writing reports
				return ""
			}
			readBack = regrouped
		}
		// Codes that cannot be decoded keep their own name, and say why.
		if codes, ok := readBack.Tensor(t.Name); ok && undecodable(codes) != "" {
			return t.MemberOf.Name
		}
	}
	return ""
}
