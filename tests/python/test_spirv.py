"""The embedded shaders use only instructions that give the same bits on every GPU."""

import re
import struct
import subprocess

import pytest

from programs import BUILD, ROOT

GENERATED = BUILD / "generated" / "spirv"
SHADERS = sorted(path.stem for path in (ROOT / "shaders").glob("*.comp"))

ROUNDING = {"OpFAdd", "OpFSub", "OpFMul", "OpVectorTimesScalar"}
# Anything not named here fails, so a new instruction gets a look before it is trusted. OpUDiv is on
# integers, and exact by definition.
EXACT = re.compile(
    r"""Op(Capability|Extension|ExtInstImport|MemoryModel|EntryPoint|ExecutionMode|(Member)?Decorate
    |Type\w+|Constant\w*|Undef|Variable|Function\w*|Label|Return\w*|Unreachable|Branch\w*|Switch|\w+Merge|Phi
    |Load|Store|AccessChain|Copy\w+|Composite\w+|VectorShuffle|VectorExtractDynamic|Select|Bitcast
    |I(Add|Sub|Mul|Equal|NotEqual)|SNegate|UDiv|[SU](Less|Greater)Than\w*|Shift\w+|Bitwise\w+|Not
    |BitField[SU]Extract|Logical\w+|Any|All|Atomic(IAdd|And|Or|[SU]Min|[SU]Max)|ControlBarrier
    |FNegate|F(Ord|Unord)\w+|Convert([SU]ToF|FToS))""",
    re.VERBOSE,
)
EXACT_EXTENDED = {"FAbs", "Floor", "SMin", "SMax", "UMin", "UMax"}


def faults(module):
    text = subprocess.run(
        ["spirv-dis", "--raw-id", "-"], input=module, capture_output=True, check=True
    ).stdout.decode()
    uncontracted = set(re.findall(r"OpDecorate (%\d+) NoContraction", text))
    found = []
    for result, opcode, operands in re.findall(r"^\s*(?:(%\d+) = )?(Op\w+)(.*)$", text, re.MULTILINE):
        if opcode in ROUNDING:
            if result not in uncontracted:
                found.append(f"{opcode} without NoContraction")
        elif opcode == "OpExtInst":
            if operands.split()[2] not in EXACT_EXTENDED:
                found.append(operands.split()[2])
        elif not EXACT.fullmatch(opcode):
            found.append(opcode)
    return found + [
        f"no {mode}" for mode in ("RoundingModeRTE 32", "SignedZeroInfNanPreserve 32") if mode not in text
    ]


def embedded(name):
    words = [int(word, 16) for word in re.findall(r"0x[0-9a-f]{8}", (GENERATED / f"{name}.h").read_text())]
    return struct.pack(f"<{len(words)}I", *words)


@pytest.mark.parametrize("name", SHADERS)
def test_shader_is_valid_and_exact(name):
    module = embedded(name)
    subprocess.run(["spirv-val", "--target-env", "vulkan1.2", "-"], input=module, check=True)
    assert faults(module) == []


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("float r = a * b + a", "OpFMul without NoContraction"),
        ("precise float r = a / b", "OpFDiv"),
        ("precise float r = fma(a, b, a)", "Fma"),
        ("precise float r = inversesqrt(a)", "InverseSqrt"),
        ("precise float r = sin(a)", "Sin"),
        ("precise float r = min(a, b)", "FMin"),
        ("precise float r = round(a)", "Round"),
        ("precise float r = dot(vec2(a), vec2(b))", "OpDot"),
        ("precise float r = float(int(a) % int(b))", "OpSMod"),
        ("precise float r = a", "no RoundingModeRTE 32"),
    ],
)
def test_check_finds_inexact_code(tmp_path, statement, fault):
    source = tmp_path / "inexact.comp"
    source.write_text(
        f"#version 450\nlayout(binding = 0) buffer B {{float a, b;}};\nvoid main() {{ {statement}; a = r; }}"
    )
    subprocess.run(["glslangValidator", "--quiet", "-V", source, "-o", tmp_path / "inexact.spv"], check=True)
    assert fault in faults((tmp_path / "inexact.spv").read_bytes())
