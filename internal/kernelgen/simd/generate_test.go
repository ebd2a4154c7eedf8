package simd

import (
	"strings"
	"testing"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"
)

// compile checks a function that keeps so many vectors live at once.
func compile(t *testing.T, name string, live int, vec func(*build.Context) reg.VecVirtual) error {
	t.Helper()
	c := build.NewContext()
	c.Function(name)
	vectors, memory := make([]reg.VecVirtual, live), operand.Mem{Base: reg.RAX}
	for i := range vectors {
		vectors[i] = vec(c)
		c.VMOVUPS(memory, vectors[i])
	}
	for _, v := range vectors {
		c.VMOVUPS(v, memory)
	}
	c.RET()
	file, err := c.Result()
	if err != nil {
		t.Fatal(err)
	}
	return pass.Concat(pass.Compile, pass.FunctionPass(checkLevel)).Execute(file)
}

func TestAKernelBeyondItsLevelIsRefused(t *testing.T) {
	for _, c := range []struct {
		name    string
		live    int
		vec     func(*build.Context) reg.VecVirtual
		refusal string
	}{
		{"fullAVX2", 16, (*build.Context).YMM, ""},
		{"crowdedAVX2", 17, (*build.Context).YMM, "more than 16"},
		{"wideAVX2", 1, (*build.Context).ZMM, "needs AVX512F"},
		{"crowdedAVX512", 17, (*build.Context).ZMM, ""},
	} {
		err := compile(t, c.name, c.live, c.vec)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v, want the refusal %q", c.name, err, c.refusal)
		}
	}
}
