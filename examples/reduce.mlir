// The program of row_sums.py, as IR: one block sums each row.
//
//   gpucoop-run examples/reduce.mlir examples/data/digits.npy -o ink.npz
//   gpucoop-opt examples/reduce.mlir -p 'compile{arch=sm_90a}' -t ptx

kernel.func @row_sums(%x: memref<?x?xi8>, %out: memref<?xf32>) block [64, 1, 1] {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32

  %block = coop.this_block : !coop.group<block>
  %rank = coop.rank %block : !coop.group<block>
  %row = kernel.block_idx x
  %columns = memref.dim %x, %c1 : memref<?x?xi8>

  %partial = scf.for %i = %rank to %columns step %threads iter_args(%sum = %zero) -> (f32) {
    %pixel = memref.load %x[%row, %i] : memref<?x?xi8>
    %ink = arith.uitofp %pixel : i8 to f32
    %next = arith.addf %sum, %ink : f32
    scf.yield %next : f32
  }
  %total = coop.reduce sum %block, %partial : !coop.group<block>, f32

  %is_root = arith.cmpi eq, %rank, %c0 : index
  scf.if %is_root {
    memref.store %total, %out[%row] : memref<?xf32>
  }
  kernel.return
}

func.func @main(%x: memref<?x?xi8>) -> memref<?xf32> {
  %c0 = arith.constant 0 : index
  %rows = memref.dim %x, %c0 : memref<?x?xi8>
  %out = host.alloc(%rows) : memref<?xf32>
  host.launch @row_sums grid [%rows, 1, 1] (%x, %out) : memref<?x?xi8>, memref<?xf32>
  func.return %out : memref<?xf32>
}
