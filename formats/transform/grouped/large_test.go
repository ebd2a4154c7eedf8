package grouped_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

// A synthetic makes a random weight of any size. Its formula gives one value from the members,
// in the checkpoint's order, as the scheme's library defines it.
type synthetic struct {
	name    string
	make    func(out, in int64) checkpoint
	formula func(m []array, out, in int64) float32
}

// An array is a member as a matrix: its bytes, and its values as f32.
type array struct {
	bytes   []byte
	values  []float32
	columns int64
}

func (a array) at(row, column int64) float32 { return a.values[row*a.columns+column] }

func (a array) word(row, column int64) uint32 {
	return binary.LittleEndian.Uint32(a.bytes[4*(row*a.columns+column):])
}

// field returns code number k of the stream of bits in word(0), word(1) and so on.
func field(bits, k int64, word func(int64) uint32) (code float32) {
	for b := range bits {
		at := k*bits + b
		code += float32(word(at/32) >> (at % 32) & 1 << b)
	}
	return code
}

func (a array) alongRow(bits, row, k int64) float32 {
	return field(bits, k, func(i int64) uint32 { return a.word(row, i) })
}

func (a array) downColumn(bits, k, column int64) float32 {
	return field(bits, k, func(i int64) uint32 { return a.word(i, column) })
}

func syntheticGPTQ(name string, bits, group int64, shuffled, symmetric bool) synthetic {
	return synthetic{name, func(out, in int64) checkpoint {
		index, groups := make([]int32, in), (in+group-1)/group
		for i := range index {
			index[i] = int32(int64(i) / group)
		}
		if shuffled {
			rand.New(rand.NewPCG(1, 2)).Shuffle(len(index), func(i, j int) { index[i], index[j] = index[j], index[i] })
		}
		zeros := member("l.qzeros", "I32", groups, out*bits/32)
		if symmetric {
			clear(zeros.Raw.(blob.Bytes))
		}
		return quantized(
			fmt.Sprintf(`"quant_method": "gptq", "format": "gptq_v2", "bits": %d, "group_size": %d`, bits, group),
			member("l.qweight", "I32", in*bits/32, out), zeros, member("l.scales", "F16", groups, out),
			holding("l.g_idx", codec.I32, index...))
	}, func(m []array, out, in int64) float32 {
		g := int64(m[3].at(0, in))
		return (m[0].downColumn(bits, in, out) - m[1].alongRow(bits, g, out)) * m[2].at(g, out)
	}}
}

// fp4Level decodes the lowest four bits.
func fp4Level(code int) float32 {
	return float32(math.Copysign([]float64{0, .5, 1, 1.5, 2, 3, 4, 6}[code&7], float64(7-code&15)))
}

// rotation is ComfyUI's usual group, where that fits a row.
func rotation(inputs int64) int64 {
	if inputs%256 == 0 {
		return 256
	}
	return 16
}

var synthetics = []synthetic{
	{"FP8", func(out, in int64) checkpoint {
		return quantized(`"quant_method": "fp8", "weight_block_size": [128, 128]`,
			member("l.weight", "F8_E4M3", out, in), member("l.weight_scale_inv", "F32", (out+127)/128, (in+127)/128))
	}, func(m []array, out, in int64) float32 { return m[0].at(out, in) * m[1].at(out/128, in/128) }},

	syntheticGPTQ("GPTQ", 4, 128, false, false),
	syntheticGPTQ("GPTQ-3", 3, 128, false, false),
	syntheticGPTQ("GPTQ-act-order", 4, 128, true, false),
	syntheticGPTQ("GPTQ-act-order-symmetric", 4, 128, true, true),
	syntheticGPTQ("GPTQ-act-order-32", 4, 32, true, false),
	syntheticGPTQ("GPTQ-act-order-32-symmetric", 4, 32, true, true),

	{"AWQ", func(out, in int64) checkpoint {
		return quantized(`"quant_method": "awq", "bits": 4, "group_size": 128`, member("l.qweight", "I32", in, out/8),
			member("l.qzeros", "I32", (in+127)/128, out/8), member("l.scales", "F16", (in+127)/128, out))
	}, func(m []array, out, in int64) float32 {
		place := out/8*8 + out%8/2 + out%2*4
		return (m[0].alongRow(4, in, place) - m[1].alongRow(4, in/128, place)) * m[2].at(in/128, out)
	}},

	{"packed", func(out, in int64) checkpoint {
		return quantized(ct(`"num_bits": 4, "group_size": 32, "symmetric": false`),
			member("l.weight_packed", "I32", out, in/8), member("l.weight_zero_point", "I32", out/8, in/32),
			member("l.weight_scale", "BF16", out, in/32), holding("l.weight_shape", codec.I64, out, in))
	}, func(m []array, out, in int64) float32 {
		return (m[0].alongRow(4, out, in) - m[1].downColumn(4, out, in/32)) * m[2].at(out, in/32)
	}},

	{"NF4-nested", func(out, in int64) checkpoint {
		blocks := (out*in + 63) / 64
		state := fmt.Appendf(nil,
			`{"quant_type": "nf4", "blocksize": 64, "shape": [%d, %d], "nested_blocksize": 256, "nested_offset": 0.1}`,
			out, in)
		return bare(member("l.weight", "U8", out, in/2), member("l.weight.quant_map", "F32", 16),
			member("l.weight.absmax", "U8", blocks), member("l.weight.nested_quant_map", "F32", 256),
			member("l.weight.nested_absmax", "F32", (blocks+255)/256),
			holding("l.weight.quant_state.bitsandbytes__nf4", codec.U8, state...))
	}, func(m []array, out, in int64) float32 {
		block := (2*out*m[0].columns + in) / 64
		scale := float32(m[3].values[m[2].bytes[block]]*m[4].values[block/256]) + 0.1
		return m[1].values[int(m[0].at(out, in/2))>>(4-in%2*4)&15] * scale
	}},

	{"NVFP4", func(out, in int64) checkpoint {
		return bare(member("l.weight_packed", "U8", out, in/2), member("l.weight_scale", "F8_E4M3", out, in/16),
			member("l.weight_global_scale", "F32", 1))
	}, func(m []array, out, in int64) float32 {
		return fp4Level(int(m[0].at(out, in/2))>>(in%2*4)) * (m[1].at(out, in/16) / m[2].values[0])
	}},

	{"NVFP4-down-columns", func(out, in int64) checkpoint {
		return bare(member("e.up", "U8", out/2, in), member("e.up_weight_scale", "F8_E4M3", out/16, in),
			member("e.up_weight_scale_2", "F32", 1))
	}, func(m []array, out, in int64) float32 {
		level := fp4Level(int(m[0].at(out/2, in)) >> (out % 2 * 4))
		if level == 0 {
			level = 0 // not -0
		}
		return level * (m[1].at(out/16, in) * m[2].values[0])
	}},

	{"NVFP4-swizzled", func(out, in int64) checkpoint {
		return bare(member("l.weight", "U8", out, in/2),
			member("l.weight_scale", "F8_E4M3", (out+127)/128*128, (in+63)/64*4), member("l.weight_scale_2", "F32", 1),
			holding("l.comfy_quant", codec.U8, []byte(`{"format": "nvfp4"}`)...))
	}, func(m []array, out, in int64) float32 {
		tile := out/128*m[1].columns/4 + in/64
		scale := m[1].values[tile*512+out%32*16+out%128/32*4+in/16%4]
		return fp4Level(int(m[0].at(out, in/2))>>(4-in%2*4)) * (scale * m[2].values[0])
	}},

	{"ConvRot", func(out, in int64) checkpoint {
		mark := fmt.Appendf(nil, `{"format": "int8_tensorwise", "convrot": true, "convrot_groupsize": %d}`,
			rotation(in))
		return bare(member("l.weight", "I8", out, in), member("l.weight_scale", "F32", out, 1),
			holding("l.comfy_quant", codec.U8, mark...))
	}, func(m []array, out, in int64) float32 {
		group, sum := rotation(m[0].columns), float32(0)
		for other := range group {
			term := m[0].at(out, in-in%group+other)
			for place := int64(1); place < group; place *= 4 {
				if in/place%4+other/place%4 == 3 {
					term = -term
				}
			}
			sum += term
		}
		return sum / float32(math.Sqrt(float64(group))) * m[1].values[out]
	}},

	{"MLX-6", func(out, in int64) checkpoint {
		return withConfig(`{"quantization": {"bits": 6, "group_size": 32}}`, member("l.weight", "U32", out, in*6/32),
			member("l.scales", "F32", out, in/32), member("l.biases", "F32", out, in/32))
	}, func(m []array, out, in int64) float32 {
		return float32(m[0].alongRow(6, out, in)*m[1].at(out, in/32)) + m[2].at(out, in/32)
	}},
}

func arraysOf(t *testing.T, c checkpoint) (arrays []array) {
	for _, member := range c.tensors {
		values, err := member.As(codec.F32)
		if err != nil {
			t.Fatal(err)
		}
		data, _ := blob.ReadAll(values)
		arrays = append(arrays, array{member.Raw.(blob.Bytes), codec.Floats(data), member.Shape[len(member.Shape)-1]})
	}
	return arrays
}

// unlent is a source that cannot be read in place, as on a network filesystem.
type unlent struct{ blob.Blob }

// The fixtures fit in one read. These weights take several, and some of their rows do.
func TestLargeWeightsFollowTheirFormulas(t *testing.T) {
	for _, s := range synthetics {
		for _, shape := range [][2]int64{{160, 4128}, {32, 1<<18 + 32}} {
			t.Run(fmt.Sprint(s.name, shape), func(t *testing.T) {
				c := s.make(shape[0], shape[1])
				m := arraysOf(t, c)
				if shape[0] > 32 {
					main := c.tensors[0]
					typ, _ := codec.ByName(main.DType)
					c.tensors[0] = tensor.New(main.Name, typ, main.Shape, unlent{main.Raw})
				}
				const rowsOfLong = 3
				values := c.weight(t)
				got := codec.Floats(modeltest.Contents(t, blob.Slice(values, 0, min(values.Size(), 4*rowsOfLong<<18))))
				for i := int64(0); i < int64(len(got)); i += 1 + i%13 {
					if want := s.formula(m, i/shape[1], i%shape[1]); math.Float32bits(
						got[i]) != math.Float32bits(want) {
						t.Fatalf("row %d, column %d is %v, want %v", i/shape[1], i%shape[1], got[i], want)
					}
				}
			})
		}
	}
}
