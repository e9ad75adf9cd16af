// Uses the library as an engine does. The argument is the path of row_sums.comp.

#include <kerneline.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "row_sums.comp.h"

#define CHECK(condition) check(condition, #condition, __LINE__)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TEXT(name, text) {name, text, sizeof(text) - 1}
#define HEAD "#version 310 es\nlayout(local_size_x = 64) in;\nlayout(binding = 0) buffer B { int o[]; };\n"

static kerneline_file row_sums = {"row_sums.comp", NULL, 0};

static void check(bool holds, const char *condition, int line) {
    if (!holds) {
        fprintf(stderr, "api.c:%d: failed: %s\n", line, condition);
        exit(1);
    }
}

static bool has(const char *text, const char *part) { return text && strstr(text, part); }

// Frees a result, which must be a failure whose message has `part`.
static void expect_error(kerneline_result *result, const char *part) {
    const char *message = kerneline_message(result, 0);
    if (!has(message, part)) {
        fprintf(stderr, "expected \"%s\", but got: %s\n", part, message ? message : "no message");
        exit(1);
    }
    CHECK(!kerneline_succeeded(result) && kerneline_message_count(result) == 1);
    CHECK(has(kerneline_message_json(result, 0), "\"severity\":\"error\""));
    CHECK(kerneline_shader_count(result) == 0 && !kerneline_shader(result, 0));
    CHECK(!kerneline_json(result));
    kerneline_free(result);
}

static void gives_what_the_command_gives(void) {
    const char *flags[] = {"--no-alias", "-O0", "-O3", "--gpu", "mali"};
    kerneline_result *result = kerneline_compile(&row_sums, flags, COUNT(flags), NULL, 0);
    const char *glsl = kerneline_shader(result, 0);
    CHECK(kerneline_succeeded(result) && kerneline_shader_count(result) == 1);
    CHECK(glsl && strcmp(glsl, row_sums_comp) == 0 && !has(glsl, "sums[row] +="));
    CHECK(has(kerneline_json(result), "\"storage_buffers\""));
    CHECK(kerneline_message_count(result) == 0 && !kerneline_message(result, 0));
    CHECK(!kerneline_shader(result, 1) && !kerneline_message_json(result, 0));
    kerneline_free(result);
}

static void places_an_error(void) {
    kerneline_file broken = TEXT("broken.comp", HEAD "void main() { o[0] = x; }");
    expect_error(kerneline_compile(&broken, NULL, 0, NULL, 0), "broken.comp:4:22");
}

static void takes_includes_and_a_schedule_from_memory(void) {
    kerneline_file source = TEXT("app/fill", HEAD "#include \"../lib/value.h\"\n"
                                                  "void main() { o[gl_GlobalInvocationID.x] = VALUE; }");
    kerneline_file files[] = {
        TEXT("lib/value.h", "#define VALUE (FACTOR * 1000)"),
        TEXT("phone.schedule", "kerneline-schedule 1\nlevel 3\ngpu mali\ncoarsen 4x1\n"),
        TEXT("bad.schedule", "kerneline-schedule 1\nlevel 9\n"),
    };
    const char *flags[] = {"--from=glsl", "-DFACTOR=7", "--schedule", "phone.schedule"};
    kerneline_result *result = kerneline_compile(&source, flags, COUNT(flags), files, COUNT(files));
    CHECK(has(kerneline_shader(result, 0), "7000"));
    CHECK(has(kerneline_shader(result, 0), "local_size_x = 16"));
    kerneline_free(result);

    expect_error(kerneline_compile(&source, flags, 2, NULL, 0), "can't find the included file");
    expect_error(kerneline_compile(&source, NULL, 0, files, COUNT(files)), "give --from");
    flags[3] = "bad.schedule";
    expect_error(kerneline_compile(&source, flags, COUNT(flags), files, COUNT(files)), "bad.schedule:2");
}

static void reads_other_languages(void) {
    kerneline_file kir = TEXT("total.kir", "kernel total(x: f32[n], sum: mut f32[]) {\n"
                                           "forall { sum[] = 0.0; } forall i in 0..n { sum[] += x[i]; } }");
    kerneline_result *result = kerneline_compile(&kir, NULL, 0, NULL, 0);
    CHECK(kerneline_shader_count(result) == 2 && has(kerneline_shader(result, 1), "atomicCompSwap"));
    kerneline_free(result);

    kerneline_file wgsl = TEXT("a.wgsl", "@group(0) @binding(0) var<storage, read_write> o: i32;\n"
                                         "@compute @workgroup_size(1) fn main() { o = 1234; }");
    result = kerneline_compile(&wgsl, NULL, 0, NULL, 0);
    CHECK(has(kerneline_shader(result, 0), "1234"));
    kerneline_free(result);
}

static void passes_a_shader_through_whole(void) {
    kerneline_file source = TEXT("kept.comp", "#version 450\n"
                                              "layout(local_size_x = 1) in; // \0 \xff\n"
                                              "void main() {} subroutine void last();");
    kerneline_result *result = kerneline_compile(&source, NULL, 0, NULL, 0);
    CHECK(kerneline_succeeded(result) && has(kerneline_shader(result, 0), "subroutine void last"));
    CHECK(has(kerneline_message(result, 0), "warning: passed through"));
    kerneline_free(result);
}

static void compiles_deep_nesting(void) {
    enum { DEPTH = 100 };
    char text[sizeof HEAD + 2 * DEPTH + 64] = HEAD "void main() { o[0] = ";
    memset(text + strlen(text), '(', DEPTH);
    strcat(text, "4321");
    memset(text + strlen(text), ')', DEPTH);
    strcat(text, "; }");
    kerneline_file source = {"deep.comp", text, strlen(text)};
    kerneline_result *result = kerneline_compile(&source, NULL, 0, NULL, 0);
    CHECK(has(kerneline_shader(result, 0), "= 4321;"));
    kerneline_free(result);
}

static void refuses_bad_arguments(void) {
    const char *flags[][2] = {
        {NULL, "`flags[0]` is NULL"},   {"-D\xff", "`flags[0]` is not UTF-8"},
        {"--no-alis", "'--no-alias'"},  {"--gpu=abacus", "mali"},
        {"--gpu", "value is required"}, {"--help", "unexpected argument"},
    };
    for (size_t i = 0; i < COUNT(flags); i++) {
        expect_error(kerneline_compile(&row_sums, flags[i], 1, NULL, 0), flags[i][1]);
    }
    kerneline_file files[] = {{NULL, "", 0}, {"\xff", "", 0}, {"a", NULL, 1}, {"a", "", (size_t)-1}};
    const char *causes[] = {"name` is NULL", "name` is not UTF-8", "bytes` is NULL", "is negative"};
    for (size_t i = 0; i < COUNT(files); i++) {
        expect_error(kerneline_compile(&files[i], NULL, 0, NULL, 0), causes[i]);
        expect_error(kerneline_compile(&row_sums, NULL, 0, &files[i], 1), causes[i]);
    }
    kerneline_file empty = {"empty.kir", NULL, 0};
    expect_error(kerneline_compile(&empty, NULL, 0, NULL, 0), "has no `kernel`");
    expect_error(kerneline_compile(NULL, NULL, 0, NULL, 0), "`source` is NULL");
    expect_error(kerneline_compile(&row_sums, NULL, 1, NULL, 0), "`flags` is NULL");
    expect_error(kerneline_compile(&row_sums, NULL, 0, NULL, 1), "`files` is NULL");

    CHECK(!kerneline_succeeded(NULL) && !kerneline_json(NULL));
    CHECK(kerneline_shader_count(NULL) == 0 && !kerneline_shader(NULL, 0));
    CHECK(kerneline_message_count(NULL) == 0 && !kerneline_message(NULL, 0));
    CHECK(!kerneline_message_json(NULL, 0));
    kerneline_free(NULL);
}

// Rust panics if it can't map the compiler's stack. The sanitizer can't work under such a limit.
static void survives_a_panic(void) {
#ifndef __SANITIZE_ADDRESS__
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_AS, &usual) == 0);
    struct rlimit tight = {200 << 20, usual.rlim_max};
    CHECK(setrlimit(RLIMIT_AS, &tight) == 0);
    fputs("A panic is expected here:", stderr);
    expect_error(kerneline_compile(&row_sums, NULL, 0, NULL, 0), "internal error: ");
    CHECK(setrlimit(RLIMIT_AS, &usual) == 0);
#endif
}

// Its result is freed by another thread.
static void *run_tests(void *source) {
    gives_what_the_command_gives();
    places_an_error();
    takes_includes_and_a_schedule_from_memory();
    reads_other_languages();
    passes_a_shader_through_whole();
    compiles_deep_nesting();
    refuses_bad_arguments();
    return kerneline_compile(source, NULL, 0, NULL, 0);
}

int main(int argc, char **argv) {
    static char text[4096];
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) {
        fputs("give the path of row_sums.comp\n", stderr);
        return 2;
    }
    row_sums.bytes = text;
    row_sums.size = fread(text, 1, sizeof text, file);
    fclose(file);

    CHECK(strcmp(kerneline_version(), VERSION) == 0);
    survives_a_panic();

    // The threads come first, so that they race for whatever the library sets up once.
    pthread_t threads[4];
    pthread_attr_t small_stack;
    CHECK(pthread_attr_init(&small_stack) == 0 && pthread_attr_setstacksize(&small_stack, 32 << 10) == 0);
    for (size_t i = 0; i < COUNT(threads); i++) {
        CHECK(pthread_create(&threads[i], &small_stack, run_tests, &row_sums) == 0);
    }
    kerneline_free(run_tests(&row_sums));
    for (size_t i = 0; i < COUNT(threads); i++) {
        void *result = NULL;
        CHECK(pthread_join(threads[i], &result) == 0 && kerneline_succeeded(result));
        kerneline_free(result);
    }
    pthread_attr_destroy(&small_stack);
    return 0;
}
