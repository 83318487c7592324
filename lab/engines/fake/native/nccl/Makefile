# A tiny library behind NCCL's make interface. BUILD_SECONDS=N makes it slow and BUILD_FAIL=1 breaks it.
include makefiles/version.mk

CUDA_HOME ?= /usr/local/cuda
BUILDDIR ?= $(abspath build)
NVCC_GENCODE ?= -gencode=arch=compute_121,code=sm_121
BUILD_SECONDS ?= 0
BUILD_FAIL ?= 0

LIBRARY := libnccl.so.$(NCCL_MAJOR).$(NCCL_MINOR).$(NCCL_PATCH)
SONAME := libnccl.so.$(NCCL_MAJOR)

.PHONY: src.build
src.build: $(BUILDDIR)/lib/$(LIBRARY)

$(BUILDDIR)/include/nccl.h: src/nccl.h.in makefiles/version.mk
	mkdir -p $(@D)
	sed -e 's/@MAJOR@/$(NCCL_MAJOR)/' -e 's/@MINOR@/$(NCCL_MINOR)/' -e 's/@PATCH@/$(NCCL_PATCH)/' $< > $@

$(BUILDDIR)/obj/nccl.o: src/nccl.cu $(BUILDDIR)/include/nccl.h
	mkdir -p $(@D)
	sleep $(BUILD_SECONDS)
	$(CUDA_HOME)/bin/nvcc $(NVCC_GENCODE) -Xcompiler=-fPIC --frandom-seed=1 -DBUILD_FAIL=$(BUILD_FAIL) \
		-I$(BUILDDIR)/include -c $< -o $@

$(BUILDDIR)/lib/$(LIBRARY): $(BUILDDIR)/obj/nccl.o
	mkdir -p $(@D)
	$(CXX) -shared -s -Wl,-soname,$(SONAME),--exclude-libs,ALL $< -o $@ \
		-L$(CUDA_HOME)/lib64 -lcudart_static -lpthread -lrt -ldl
	ln -sf $(LIBRARY) $(@D)/$(SONAME)
	ln -sf $(SONAME) $(@D)/libnccl.so
