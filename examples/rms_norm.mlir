// RMSNorm of bf16 rows, warp-specialized: a loader fills a ring, and two groups take turns at it.
// Each thread keeps 4 vectors of 8 elements, so the block's width follows from the row length N.
//
//   gpucoop-opt examples/rms_norm.mlir -t launch-shape
//   gpucoop-opt examples/rms_norm.mlir -p 'launch-shape{block=128,2}' -t launch-shape
//   gpucoop-opt examples/rms_norm.mlir -p 'compile{block=128,2}' -t ptx
//   gpucoop-run examples/rms_norm.mlir x.npy weight.npy --block 128,2
//
// For that block, N is a multiple of 8 from 3080 to 4096. Make the files with ml_dtypes.bfloat16.

!matrix = memref<?x?xbf16>
!row = memref<?xbf16, strided<[1], offset: ?>>
!stage = memref<4096xbf16, "shared">
!group = !coop.group<warps, 128>

kernel.func @rms_norm(%x: !matrix, %weight: memref<?xbf16>, %out: !matrix, %N: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %rows = memref.dim %x, %c0 : !matrix
  %block = kernel.block_idx x
  %blocks = kernel.grid_dim x
  %ring = coop.ring 4 of [!stage]

  kernel.roles y loader {
    scf.for %r = %block to %rows step %blocks {
      %row = memref.subview %x[%r, 0] [1, %N] [1, 1] : !matrix to !row
      coop.fill %ring (%row) : !row
    }
    kernel.return
  } compute {
    %role = coop.this_role : !coop.group<role>
    %group = coop.group_by %role : !coop.group<role> to !group
    %vectors = arith.ceildivsi %N, %c8 : index
    %threads = arith.ceildivsi %vectors, %c4 : index
    %thread, %has_work = kernel.parallel %threads on thread_idx.x
    %turn, %has_turn = kernel.parallel %c2 on thread_idx.y
    scf.if %has_turn {
      %zero = arith.constant 0.0 : f64  // The square of a bf16 can overflow an f32.
      %eps = arith.constant 1.0e-6 : f64
      %offset = arith.muli %turn, %blocks : index
      %first = arith.addi %block, %offset : index
      %step = arith.muli %blocks, %c2 : index
      %start = arith.muli %thread, %c8 : index
      %stride = arith.muli %threads, %c8 : index
      %stop = arith.select %has_work, %N, %c0 : index
      scf.for %r = %first to %rows step %step {
        %stage = coop.take %group, %ring : !group -> !stage
        %own = scf.for %v = %start to %stop step %stride iter_args(%outer = %zero) -> (f64) {
          %end = arith.addi %v, %c8 : index
          %sum = scf.for %i = %v to %end step %c1 iter_args(%inner = %outer) -> (f64) {
            %item = memref.load %stage[%i] : !stage
            %wide = arith.extf %item : bf16 to f64
            %next = math.fma %wide, %wide, %inner : f64
            scf.yield %next : f64
          }
          scf.yield %sum : f64
        }
        %total = coop.reduce sum %group, %own : !group, f64
        %count = arith.index_cast %N : index to i32
        %length = arith.sitofp %count : i32 to f64
        %mean = arith.divf %total, %length : f64
        %padded = arith.addf %mean, %eps : f64
        %wide_scale = math.rsqrt %padded : f64
        %scale = arith.truncf %wide_scale : f64 to f32
        scf.for %v = %start to %stop step %stride {
          %end = arith.addi %v, %c8 : index
          scf.for %i = %v to %end step %c1 {
            %item = memref.load %stage[%i] : !stage
            %gain = memref.load %weight[%i] : memref<?xbf16>
            %wide = arith.extf %item : bf16 to f32
            %wide_gain = arith.extf %gain : bf16 to f32
            %scaled = arith.mulf %wide, %scale : f32
            %product = arith.mulf %scaled, %wide_gain : f32
            %result = arith.truncf %product : f32 to bf16
            memref.store %result, %out[%r, %i] : !matrix
          }
        }
        coop.release %group, %ring : !group
      }
    }
    kernel.return
  }
  kernel.return
}

func.func @main(%x: !matrix, %weight: memref<?xbf16>) -> !matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %x, %c0 : !matrix
  %N = memref.dim %x, %c1 : !matrix
  %out = host.alloc(%rows, %N) : !matrix
  %processors = host.processors
  host.launch @rms_norm grid [%processors, 1, 1] (%x, %weight, %out, %N)
    : !matrix, memref<?xbf16>, !matrix, index
  func.return %out : !matrix
}
