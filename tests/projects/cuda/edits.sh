# Compiles the kernel again after each change to a header that only device code includes.
set -e

compile() {
  nvcc -c kernel.cu -o kernel.o
  mv kernel.o "$1"
}

compile first.o
compile cached.o
cmp first.o cached.o

# The variable turns the cache off. Neither the process nor a header's date may reach the object.
touch device.cuh
NVCC_CCBIN=g++ compile again.o
cmp first.o again.o

echo '#define STEP 2' > device.cuh
compile edited.o
if cmp first.o edited.o; then exit 1; fi
