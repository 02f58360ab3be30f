// What plain hooks cannot do: see a call start after its permission dialog, replace a compaction, and see a rewind.
// The qport binary does the work. If it cannot, Claude Code goes on as it would without this file.

const WRITING_TOOLS = ['Bash', 'Edit', 'MultiEdit', 'NotebookEdit', 'Write']
const TAKE_BACK = 'Take them back'
const KEEP = 'Keep the files as they are'

/** The calls that had to wait for permission, by their IDs. */
const asked = new Set()

/**
 * @param {import('claude-code').EngineInterface} $
 * @param {{hook_event_name: string} & Record<string, unknown>} event
 * @returns {Promise<{systemMessage?: string, compacted?: string, plan?: string, canApply?: boolean}>}
 */
async function qport($, event) {
  const session = await $.session.id()
  const { stdout } = await $.process.run(['/bin/sh', `${$.plugin.root}/qport.sh`, 'plugin', 'hook'], {
    stdin: JSON.stringify({ ...event, session_id: session, cwd: await $.session.cwd() }),
    env: { CLAUDE_PROJECT_DIR: await $.session.root(), CLAUDE_CODE_SESSION_ID: session, CLAUDE_PID: '' },
  })
  const reply = JSON.parse(stdout || '{}')
  if (reply.systemMessage) $.ui.log(reply.systemMessage)
  return reply
}

/**
 * Shows what qport would take back, and asks.
 * @param {import('claude-code').EngineInterface} $
 * @param {string} line The first line of the transcript that the rewind drops.
 * @returns {Promise<{files: boolean, notice?: string}>} The notice is for afterwards, since a rewind clears the screen.
 */
async function askAboutFiles($, line) {
  const { plan, canApply, systemMessage } = await qport($, { hook_event_name: 'Rewind', line, step: 'plan' })
  if (!plan) return { files: false, notice: systemMessage }
  const kept = { files: false, notice: `These files stay as they are. \`qport rewind-session\` has more choices.\n${plan}` }
  if (!canApply) return kept
  const question = `${plan}\n\nTake back these changes to files too?`
  // Dismissing the question is a no.
  const answer = await $.ui.ask(question, { header: 'qport', options: [TAKE_BACK, KEEP] }).catch(() => undefined)
  return answer === TAKE_BACK || answer === KEEP ? { files: answer === TAKE_BACK } : kept
}

/** @type {import('claude-code').Register} */
export function register(on) {
  on('tool.check', { tool: WRITING_TOOLS }, async ($, event, next) => {
    const verdict = await next(event)
    if (verdict.decision === 'ask') {
      asked.add(event.tool_use_id)
      await qport($, { hook_event_name: 'CallWait', tool_use_id: event.tool_use_id })
    }
    return verdict
  })

  on('tool.run', { tool: WRITING_TOOLS }, async ($, event, next) => {
    if (asked.delete(event.tool_use_id)) await qport($, { hook_event_name: 'CallStart', tool_use_id: event.tool_use_id })
    return next(event)
  })

  on('session.compact', async ($, event, next) => {
    if (event.agentId || event.trigger === 'precompute') return next(event)
    const window = (await $.session.usage()).context?.window
    const { compacted } = await qport($, { hook_event_name: 'Compact', is_in_turn: event.trigger === 'auto', window })
    return compacted ? { messages: [{ role: 'user', text: compacted, toolUses: [] }] } : next(event)
  })

  on('session.load', async ($, event, next) => {
    if (!event.id || !event.messages) return next(event)
    const rows = await $.session.messages({ id: event.id })
    const count = rows.length - event.messages.length
    const line = count > 0 ? (await $.session.messages({ last: count }))[0]?.uuid : undefined
    // The question comes first: a rewind puts the old prompt into the input line, and that would block the answer.
    if (line === undefined) return next(event)
    const { files, notice } = await askAboutFiles($, line)
    const loaded = await next(event)
    if (!loaded.skip) {
      await qport($, { hook_event_name: 'Rewind', line, step: files ? 'conversation_and_files' : 'conversation' })
      for (const text of notice?.split('\n') ?? []) $.ui.log(text)
    }
    return loaded
  })
}
