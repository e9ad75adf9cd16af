//! SPIR-V that glslang never writes.

use kerneline::{Options, Source, Version};

use super::{assert_gives, assert_refused, bits, glsl, with_input};
use crate::support::made_by;

/// `%p` and `%q` are the first two inputs as `%int`, `%up` and `%uq` as `%uint`, and `%fp` and
/// `%fq` as `%float`. `%out` points to the first result.
fn assembled(code: &str) -> Option<Source> {
    let text = format!(
        r#"
        OpCapability Shader
        %std = OpExtInstImport "GLSL.std.450"
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %ints ArrayStride 4
        OpMemberDecorate %Block 0 Offset 0
        OpDecorate %Block BufferBlock
        OpDecorate %o Binding 0
        OpDecorate %a Binding 1
        %void = OpTypeVoid
        %action = OpTypeFunction %void
        %bool = OpTypeBool
        %int = OpTypeInt 32 1
        %uint = OpTypeInt 32 0
        %float = OpTypeFloat 32
        %ints = OpTypeRuntimeArray %int
        %Block = OpTypeStruct %ints
        %to_block = OpTypePointer Uniform %Block
        %to_int = OpTypePointer Uniform %int
        %o = OpVariable %to_block Uniform
        %a = OpVariable %to_block Uniform
        %zero = OpConstant %int 0
        %one = OpConstant %int 1
        %single = OpTypeArray %int %one
        %to_single = OpTypePointer Function %single
        %to_cell = OpTypePointer Function %int
        %picker = OpTypeFunction %int %int
        %main = OpFunction %void None %action
        %entry = OpLabel
        %out = OpAccessChain %to_int %o %zero %zero
        %to_p = OpAccessChain %to_int %a %zero %zero
        %to_q = OpAccessChain %to_int %a %zero %one
        %p = OpLoad %int %to_p
        %q = OpLoad %int %to_q
        %up = OpBitcast %uint %p
        %uq = OpBitcast %uint %q
        %fp = OpBitcast %float %p
        %fq = OpBitcast %float %q
        {code}
        OpReturn
        OpFunctionEnd"#
    );
    made_by("spirv-as", text.as_bytes())
}

/// Checks instructions, each given as its opcode, its type and its operands, with its value.
#[track_caller]
fn assert_values(input: [i32; 2], cases: &[(&str, i32)]) {
    let mut code = String::from("%at0 = OpCopyObject %int %zero\n");
    for (n, (instruction, _)) in cases.iter().enumerate() {
        let as_int = match instruction.split(' ').nth(1) {
            Some("%bool") => format!("OpSelect %int %value{n} %one %zero"),
            Some("%int") => format!("OpCopyObject %int %value{n}"),
            _ => format!("OpBitcast %int %value{n}"),
        };
        code += &format!(
            "%value{n} = {instruction}
            %int{n} = {as_int}
            %to{n} = OpAccessChain %to_int %o %zero %at{n}
            OpStore %to{n} %int{n}
            %at{} = OpIAdd %int %at{n} %one\n",
            n + 1
        );
    }
    let expected: Vec<_> = cases.iter().map(|&(_, value)| value).collect();
    if let Some(source) = assembled(&code) {
        assert_gives(&source, &Options::default(), with_input(&input), &expected);
    }
}

#[test]
fn the_opcode_decides_the_sign() {
    assert_values(
        [-8, 3],
        &[
            ("OpShiftRightLogical %int %p %q", 0x1fff_ffff),
            ("OpShiftRightArithmetic %uint %up %q", -1),
            ("OpSDiv %uint %up %uq", -2),
            ("OpSRem %uint %up %uq", -2),
            ("OpULessThan %bool %p %q", 0),
            ("OpSLessThan %bool %up %uq", 1),
            ("OpConvertSToF %float %up", bits(-8.0)),
            ("OpConvertUToF %float %p", bits(4_294_967_296.0)),
            ("OpExtInst %int %std UMin %p %q", 3),
            ("OpExtInst %uint %std SMax %up %uq", 3),
            ("OpExtInst %uint %std SAbs %up", 8),
            ("OpExtInst %int %std FindUMsb %p", 31),
            ("OpBitFieldUExtract %int %p %q %q", 7),
            ("OpBitFieldSExtract %uint %up %q %q", -1),
        ],
    );
}

#[test]
fn a_modulus_is_exact_and_has_the_sign_of_the_divisor() {
    assert_values(
        [-2_000_000_011, 7],
        &[
            ("OpSMod %int %p %q", (-2_000_000_011_i32).rem_euclid(7)),
            ("OpSMod %int %q %p", -2_000_000_004),
            ("OpSMod %int %p %p", 0),
            ("OpSMod %int %p %one", 0),
        ],
    );
}

#[test]
fn comparisons_treat_nan_as_they_say() {
    assert_values(
        [bits(f32::NAN), bits(1.0)],
        &[
            ("OpFUnordLessThan %bool %fp %fq", 1),
            ("OpFUnordGreaterThanEqual %bool %fp %fq", 1),
            ("OpFUnordLessThan %bool %fq %fq", 0),
            ("OpFOrdNotEqual %bool %fp %fq", 0),
            ("OpFUnordEqual %bool %fp %fq", 1),
            ("OpExtInst %float %std NMax %fp %fq", bits(1.0)),
        ],
    );
}

#[test]
fn an_atomic_has_the_sign_of_its_opcode() {
    let code = "OpStore %out %p\n%old = OpAtomicUMin %int %out %one %zero %q";
    let Some(source) = assembled(code) else { return };
    assert_gives(&source, &Options::default(), with_input(&[-8, 3]), &[3]);
}

#[test]
fn a_volatile_access_is_never_merged() {
    let code = "%x = OpLoad %int %to_p Volatile\n%sum = OpIAdd %int %x %p\nOpStore %out %sum";
    let Some(source) = assembled(code) else { return };
    assert!(glsl(&source, &Options::default()).contains("volatile"));
}

#[test]
fn a_pointer_outlives_the_loop_that_made_it() {
    let code = "
        OpBranch %head
        %head = OpLabel
        %i = OpPhi %int %zero %entry %next %head %p %dead
        %last = OpAccessChain %to_int %o %zero %i
        OpStore %last %i
        %next = OpIAdd %int %i %one
        %more = OpSLessThan %bool %next %p
        OpLoopMerge %end %head None
        OpBranchConditional %more %head %end
        %dead = OpLabel
        OpStore %out %q
        OpBranch %head
        %end = OpLabel
        OpStore %last %q";
    let Some(source) = assembled(code) else { return };
    assert_gives(&source, &Options::default(), with_input(&[3, 9]), &[0, 1, 9]);
}

#[test]
fn a_branch_leaves_a_switch_and_its_loop_at_once() {
    let code = "
        OpBranch %head
        %head = OpLabel
        %i = OpPhi %int %zero %entry %next %step
        OpLoopMerge %end %step None
        OpBranch %body
        %body = OpLabel
        OpSelectionMerge %after None
        OpSwitch %i %after 3 %leave
        %leave = OpLabel
        OpBranch %end
        %after = OpLabel
        OpStore %out %i
        OpBranch %step
        %step = OpLabel
        %next = OpIAdd %int %i %one
        OpBranch %head
        %end = OpLabel";
    let Some(source) = assembled(code) else { return };
    assert_gives(&source, &Options::default(), with_input(&[0, 0]), &[2]);
}

/// A module that loads an `%int` variable of a storage class, which may have `%seven` or `%half` at first.
fn with_variable(class: &str, decoration: &str, initializer: &str) -> Option<Source> {
    let text = format!(
        r#"
        OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %variable {decoration}
        %void = OpTypeVoid
        %action = OpTypeFunction %void
        %int = OpTypeInt 32 1
        %float = OpTypeFloat 32
        %seven = OpConstant %int 7
        %half = OpConstant %float 0.5
        %to_int = OpTypePointer {class} %int
        %variable = OpVariable %to_int {class} {initializer}
        %main = OpFunction %void None %action
        %entry = OpLabel
        %value = OpLoad %int %variable
        OpReturn
        OpFunctionEnd"#
    );
    made_by("spirv-as", text.as_bytes())
}

#[test]
fn a_variable_of_the_wrong_type_is_refused() {
    let uniform = |initializer| with_variable("UniformConstant", "Location 0", initializer);
    let Some(right) = uniform("%seven") else { return };
    let mut options = Options::default();
    options.target = Some(Version::GL450);
    assert!(glsl(&right, &options).contains(" = 7;"));
    assert_refused(&uniform("%half").unwrap(), &options, "initial value is of another type");
    let counter = with_variable("AtomicCounter", "Binding 0", "").unwrap();
    assert_refused(&counter, &options, "a counter takes `u32`");
}

#[test]
fn arithmetic_that_gives_no_value_is_refused() {
    for operation in ["OpFNegate %ints %fp", "OpFNegate %Block %fp", "OpFAdd %Block %fp %fq"] {
        let Some(source) = assembled(&format!("%result = {operation}")) else { return };
        assert_refused(&source, &Options::default(), "the SPIR-V is not valid");
    }
}

#[test]
fn each_call_has_its_own_array_of_its_arguments() {
    let code = "
        %first = OpFunctionCall %int %pick %one
        %second = OpFunctionCall %int %pick %zero
        %sum = OpIAdd %int %first %second
        OpStore %out %sum
        OpReturn
        OpFunctionEnd
        %pick = OpFunction %int None %picker
        %x = OpFunctionParameter %int
        %start = OpLabel
        %cells = OpVariable %to_single Function
        %all = OpCompositeConstruct %single %x
        OpStore %cells %all
        %to_index = OpAccessChain %to_int %a %zero %zero
        %index = OpLoad %int %to_index
        %cell = OpAccessChain %to_cell %cells %index
        %picked = OpLoad %int %cell
        OpReturnValue %picked
        %dead = OpLabel";
    let Some(source) = assembled(code) else { return };
    assert_gives(&source, &Options::default(), with_input(&[0, 0]), &[1]);
}
