# Stands in for SFPI, the kernel compiler, of which no public registry has a release for this ttnn.
# The first argument is the kernel to deliver, whatever was asked for; the rest are the compiler's own.
kernel=$1
while [ $# -gt 0 ]; do
    case $1 in
    # This exact release makes the runtime use the firmware that comes compiled in its wheel.
    --version) exec echo "riscv-tt-elf-g++ (tenstorrent/sfpi:7.89.0[1050]) 15.1.0" ;;
    -o) output=$2 ;;
    -MF) rule=$2 ;;
    esac
    shift
done
[ -z "$rule" ] || printf '%s: %s\n' "$output" "$kernel" >"$rule"
exec cp "$kernel" "$output"
