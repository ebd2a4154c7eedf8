// logits MODEL.gguf OUT ID... writes llama.cpp's float32 logits after each token, with the adapter $LORA if set.
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    const int count = argc - 3;
    ggml_backend_load_all();
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) return 1;

    // Nothing is narrowed that need not be, so that a small mistake in a model shows.
    struct llama_context_params params = llama_context_default_params();
    params.type_k = params.type_v = GGML_TYPE_F32;
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.n_ctx = params.n_batch = params.n_ubatch = count;
    params.n_threads = params.n_threads_batch = 1;
    struct llama_context *context = llama_init_from_model(model, params);
    if (!context) return 1;

    if (getenv("LORA")) {
        struct llama_adapter_lora *adapter = llama_adapter_lora_init(model, getenv("LORA"));
        if (!adapter || llama_set_adapters_lora(context, &adapter, 1, &(float){1})) return 1;
    }

    struct llama_batch batch = llama_batch_init(count, 0, 1);
    batch.n_tokens = count;
    for (int i = 0; i < count; i++) {
        batch.token[i] = atoi(argv[3 + i]);
        batch.pos[i] = i;
        batch.n_seq_id[i] = 1;
        batch.seq_id[i][0] = 0;
        batch.logits[i] = 1;
    }
    if (llama_decode(context, batch)) return 1;

    const size_t values = (size_t)count * llama_vocab_n_tokens(llama_model_get_vocab(model));
    FILE *out = fopen(argv[2], "wb");
    return !out || fwrite(llama_get_logits(context), sizeof(float), values, out) != values || fclose(out);
}
