// about: A kernel for x86-64 that makes whatever system call it is told to, and can load from and store to any address.
// compile:
//
// A request is the call's number and six arguments. The numbers -1 and -2 store to and load from the first argument, and
// -3 returns that. Each argument is first moved by a base: 1 for the address of the text, 2 for that of the constant's
// page, 3 for that of the constant. The results are the call's, and the constant's first element.
stream.executable private @kernels {
  stream.executable.export public @obey workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    stream.return %one, %one, %one : index, index, index
  }
  builtin.module {
    func.func @obey(%request_binding: !stream.binding, %bases_binding: !stream.binding, %text_binding: !stream.binding,
                    %constant_binding: !stream.binding, %results_binding: !stream.binding) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c7 = arith.constant 7 : index
      %zero = arith.constant 0 : i64
      %page_mask = arith.constant -4096 : i64
      %request = stream.binding.subspan %request_binding[%c0] : !stream.binding -> memref<7xi64>
      %bases = stream.binding.subspan %bases_binding[%c0] : !stream.binding -> memref<7xi64>
      %text = stream.binding.subspan %text_binding[%c0] : !stream.binding -> memref<256xi8>
      %constant = stream.binding.subspan %constant_binding[%c0] : !stream.binding -> memref<4xi64>
      %results = stream.binding.subspan %results_binding[%c0] : !stream.binding -> memref<2xi64>

      %text_index = memref.extract_aligned_pointer_as_index %text : memref<256xi8> -> index
      %text_address = arith.index_cast %text_index : index to i64
      %constant_index = memref.extract_aligned_pointer_as_index %constant : memref<4xi64> -> index
      %constant_address = arith.index_cast %constant_index : index to i64
      %constant_page = arith.andi %constant_address, %page_mask : i64
      %addresses = vector.from_elements %zero, %text_address, %constant_page, %constant_address : vector<4xi64>

      %words = memref.alloca() : memref<7xi64>
      scf.for %i = %c0 to %c7 step %c1 {
        %word = memref.load %request[%i] : memref<7xi64>
        %base = memref.load %bases[%i] : memref<7xi64>
        %which = arith.index_cast %base : i64 to index
        %address = vector.extract %addresses[%which] : i64 from vector<4xi64>
        %moved = arith.addi %word, %address : i64
        memref.store %moved, %words[%i] : memref<7xi64>
      }
      %words_index = memref.extract_aligned_pointer_as_index %words : memref<7xi64> -> index
      %words_address = arith.index_cast %words_index : index to i64

      // The child of a fork exits at once.
      %result = llvm.inline_asm has_side_effects "mov (%rbx), %rax; mov 8(%rbx), %rdi; cmp $$-1, %rax; je 1f; cmp $$-2, %rax; je 2f; cmp $$-3, %rax; je 3f; mov 16(%rbx), %rsi; mov 24(%rbx), %rdx; mov 32(%rbx), %r10; mov 40(%rbx), %r8; mov 48(%rbx), %r9; syscall; test %rax, %rax; jne 4f; cmpq $$57, (%rbx); jne 4f; mov $$231, %eax; xor %edi, %edi; syscall; 1: mov 16(%rbx), %rax; mov %rax, (%rdi); jmp 4f; 2: mov (%rdi), %rax; jmp 4f; 3: mov %rdi, %rax; 4:",
          "=&{rax},{rbx},~{rdi},~{rsi},~{rdx},~{rcx},~{r8},~{r9},~{r10},~{r11},~{memory},~{flags}" %words_address : (i64) -> i64
      memref.store %result, %results[%c0] : memref<2xi64>
      %first = llvm.inline_asm has_side_effects "mov ($1), $0", "=r,r,~{memory}" %constant_address : (i64) -> i64
      memref.store %first, %results[%c1] : memref<2xi64>
      return
    }
  }
}

util.global private @stored = dense<[5, 6, 7, 8]> : tensor<4xi64>
util.global private @computed : tensor<4xi64>
util.initializer {
  %five = arith.constant 5 : i64
  %hidden = util.optimization_barrier %five : i64
  %filled = flow.tensor.splat %hidden : tensor<4xi64>
  util.global.store %filled, @computed : tensor<4xi64>
  util.return
}

// The constant lies in the module's file.
func.func @stored_constant(%request: tensor<7xi64>, %bases: tensor<7xi64>, %text: tensor<256xi8>) -> tensor<2xi64> {
  %constant = util.global.load @stored : tensor<4xi64>
  %results = flow.dispatch @kernels::@obey(%request, %bases, %text, %constant)
      : (tensor<7xi64>, tensor<7xi64>, tensor<256xi8>, tensor<4xi64>) -> tensor<2xi64>
  return %results : tensor<2xi64>
}

// An initializer has written the constant.
func.func @computed_constant(%request: tensor<7xi64>, %bases: tensor<7xi64>, %text: tensor<256xi8>) -> tensor<2xi64> {
  %constant = util.global.load @computed : tensor<4xi64>
  %results = flow.dispatch @kernels::@obey(%request, %bases, %text, %constant)
      : (tensor<7xi64>, tensor<7xi64>, tensor<256xi8>, tensor<4xi64>) -> tensor<2xi64>
  return %results : tensor<2xi64>
}
