//! What SPIR-V says of shared memory, and GLSL can't.

use kerneline::Options;

use super::{assert_gives, assert_refused, with_input};
use crate::support::made_by;

#[test]
fn volatile_shared_memory_is_loaded_every_time() {
    for (decoration, access, loads) in
        [("OpDecorate %s Volatile", "", 2), ("", "Volatile", 2), ("", "", 0)]
    {
        let text = format!(
            r#"OpCapability Shader
            OpMemoryModel Logical GLSL450
            OpEntryPoint GLCompute %main "main"
            OpExecutionMode %main LocalSize 1 1 1
            OpName %s "cell"
            {decoration}
            OpDecorate %Block BufferBlock
            OpMemberDecorate %Block 0 Offset 0
            OpDecorate %o Binding 0
            %void = OpTypeVoid
            %action = OpTypeFunction %void
            %int = OpTypeInt 32 1
            %zero = OpConstant %int 0
            %three = OpConstant %int 3
            %Block = OpTypeStruct %int
            %to_block = OpTypePointer Uniform %Block
            %to_int = OpTypePointer Uniform %int
            %to_shared = OpTypePointer Workgroup %int
            %o = OpVariable %to_block Uniform
            %s = OpVariable %to_shared Workgroup
            %main = OpFunction %void None %action
            %entry = OpLabel
            OpStore %s %three
            %a = OpLoad %int %s {access}
            %b = OpLoad %int %s {access}
            %sum = OpIAdd %int %a %b
            %out = OpAccessChain %to_int %o %zero
            OpStore %out %sum
            OpReturn
            OpFunctionEnd"#
        );
        let Some(source) = made_by("spirv-as", text.as_bytes()) else { return };
        let glsl = assert_gives(&source, &Options::default(), with_input(&[]), &[6]);
        let fenced = glsl.split("memoryBarrierShared();").skip(1);
        assert_eq!(fenced.filter(|rest| !rest.contains("cell =")).count(), loads, "{glsl}");
    }
}

#[test]
fn workgroup_blocks_that_overlap_are_refused() {
    let compiled = |body: &str| {
        let text = format!(
            "#version 450
            #extension GL_EXT_shared_memory_block : require
            layout(std430, binding = 0) buffer O {{ int o[]; }};
            shared A {{ int a; }}; shared B {{ int b; }};
            void main() {{ a = 1; {body} o[0] = a; }}"
        );
        made_by("glslangValidator -V --target-env vulkan1.2", text.as_bytes())
    };
    let Some((both, one)) = compiled("b = 2;").zip(compiled("")) else { return };
    assert_refused(&both, &Options::default(), "workgroup blocks, which overlap");
    assert_gives(&one, &Options::default(), with_input(&[]), &[1]);
}
