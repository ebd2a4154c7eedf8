package ops_test

import (
	"strings"
	"testing"

	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

func TestMembersFollowTheirWeightsName(t *testing.T) {
	for _, c := range []struct{ weight, members, name, want string }{
		{"module.a.weight", "module.a.qweight module.a.scales", "a.weight", "a.qweight a.scales"},
		{"a.weight", "a.weight a.weight.absmax", "b.kernel", "b.kernel b.kernel.absmax"},
		{"experts.up", "experts.up_blocks experts.up_scales", "up", "up_blocks up_scales"},
		{"a.weight", "a.qweight a.scales", "b.kernel", ""},
	} {
		weight := &tensor.Tensor{Name: c.weight}
		for name := range strings.FieldsSeq(c.members) {
			weight.Members = append(weight.Members, &tensor.Tensor{Name: name})
		}
		var names []string
		if renamed, err := ops.Rename(weight, func(string) string { return c.name }); err == nil {
			for _, member := range renamed.Members {
				names = append(names, member.Name)
			}
		}
		if got := strings.Join(names, " "); got != c.want || !strings.HasPrefix(c.members, weight.Members[0].Name) {
			t.Errorf("%v: got %q", c, got)
		}
	}
}
