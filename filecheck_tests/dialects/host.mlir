// RUN: ROUNDTRIP

kernel.func @empty() block [1, 1, 1] {
  kernel.return
}
kernel.func @takes(%x: memref<?x4xf32>, %flag: i1) block [1, 1, 1] {
  kernel.return
}
func.func @main(%n: index, %flag: i1) {
  // CHECK: host.assert %flag, "got %d" (%n : index)
  // CHECK-NEXT: %x = host.alloc(%n) : memref<?x4xf32>
  // CHECK-NEXT: %y = host.alloc : memref<f64>
  // CHECK-NEXT: host.launch @empty grid [1, 2, 0] ()
  // CHECK-NEXT: host.launch @takes grid [%n, 1, %n] (%x, %flag) : memref<?x4xf32>, i1
  host.assert %flag, "got %d" (%n : index)
  %x = host.alloc(%n) : memref<?x4xf32>
  %y = host.alloc : memref<f64>
  host.launch @empty grid [1, 2, 0] ()
  host.launch @takes grid [%n, 1, %n] (%x, %flag) : memref<?x4xf32>, i1
  func.return
}
