replies:
  - {input: HP-1041, text: '{"number": "HP-1041", "supplier": "Harbour Paper Ltd", "total": 86.4}'}
  - {input: NM-2207, text: '{"number": "NM-2207", "supplier": "Northside Machines", "total": 4950}'}
  - {input: GC-3318, text: '{"number": "GC-3318", "supplier": "Greenway Couriers", "total": 312.75}'}
