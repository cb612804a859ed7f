export const meta = {
  name: 'invoices',
  description: 'Books the invoices in the inbox, and asks a person about the large ones.',
  phases: [{ title: 'Read' }, { title: 'Book' }],
}

const LIMIT = 1000

async function read(file) {
  phase('Read')
  const { content } = await tools.read_file({ path: `inbox/${file}` })
  return agent(content, { agentType: 'reader', label: file, phase: 'Read' })
}

async function book(invoice) {
  const { number, supplier, total } = invoice
  phase('Book')
  try {
    if (total > LIMIT) await approve(`Book ${number} of ${supplier}, for EUR ${total.toFixed(2)}?`)
  } catch (error) {
    if (error.name === 'Denied') return `${number}: declined`
    throw error
  }
  await tools.book(invoice)
  return `${number}: booked`
}

const files = await tools.list_files({ path: 'inbox' })
const lines = await pipeline(files, read, book)
return lines.map((line, index) => line ?? `${files[index]}: failed`).join('\n')
